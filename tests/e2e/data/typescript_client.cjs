// Usage: node typescript_client.cjs URL KEY PROMPT RESOURCE TOOL... Prints each result on a line.
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StreamableHTTPClientTransport } = require("@modelcontextprotocol/sdk/client/streamableHttp.js");

async function main([url, key, prompt, uri, ...tools]) {
  const client = new Client({ name: "typescript", version: "1" });
  const requestInit = { headers: { Authorization: `Bearer ${key}` } };
  await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit }));
  await client.listTools(); // from then on it checks each result against its output schema
  const results = await Promise.all([
    client.getPrompt({ name: prompt, arguments: { name: "Ada" } }),
    client.readResource({ uri }),
    ...tools.map((name) => client.callTool({ name, arguments: {} })),
  ]);
  results.forEach((result) => console.log(JSON.stringify(result)));
  await client.close();
}

main(process.argv.slice(2));
