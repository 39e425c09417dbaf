// Usage: node typescript_client.cjs URL TOOL JSON-ARGUMENTS. Prints the address to open, and then the result.
const { once } = require("node:events");
const { createServer } = require("node:http");
const { UnauthorizedError } = require("@modelcontextprotocol/sdk/client/auth.js");
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StreamableHTTPClientTransport } = require("@modelcontextprotocol/sdk/client/streamableHttp.js");

async function main([url, name, args]) {
  const listener = createServer((_, response) => response.end("Logged in.")).listen(0, "127.0.0.1");
  await once(listener, "listening");
  const redirectUrl = `http://127.0.0.1:${listener.address().port}/callback`;
  const saved = {};
  const authProvider = {
    redirectUrl,
    clientMetadata: { client_name: "TypeScript SDK", redirect_uris: [redirectUrl], token_endpoint_auth_method: "none" },
    clientInformation: () => saved.client,
    saveClientInformation: (client) => (saved.client = client),
    tokens: () => saved.tokens,
    saveTokens: (tokens) => (saved.tokens = tokens),
    codeVerifier: () => saved.verifier,
    saveCodeVerifier: (verifier) => (saved.verifier = verifier),
    redirectToAuthorization: (address) => console.log(address.href),
  };
  const transport = () => new StreamableHTTPClientTransport(new URL(url), { authProvider });
  const client = () => new Client({ name: "typescript", version: "1" });

  const [refused, redirected] = [transport(), once(listener, "request")];
  await client().connect(refused).catch((error) => {
    if (!(error instanceof UnauthorizedError)) throw error;
  });
  const [request] = await redirected;
  await refused.finishAuth(new URL(request.url, redirectUrl).searchParams.get("code"));

  const connected = client();
  await connected.connect(transport());
  console.log((await connected.callTool({ name, arguments: JSON.parse(args) })).content[0].text);
  await connected.close();
  listener.close();
}

main(process.argv.slice(2));
