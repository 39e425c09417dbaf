// npm's oidc-provider over TLS. It prints its URL, and then reads the one client's metadata from stdin.
// The folder holds tls.pem, and people.json with each person's claims, which is read at every request.
import { once } from "node:events";
import { appendFileSync, readFileSync } from "node:fs";
import { createServer } from "node:https";
import { createInterface } from "node:readline";

const [nodeModules, folder] = process.argv.slice(2);
const { default: Provider } = await import(`${nodeModules}/oidc-provider/lib/index.js`);

const pem = readFileSync(`${folder}/tls.pem`);
const server = createServer({ cert: pem, key: pem }).listen(0, "127.0.0.1");
await once(server, "listening");
const issuer = `https://127.0.0.1:${server.address().port}`;
console.log(issuer);

const [client] = await once(createInterface({ input: process.stdin }), "line");
const provider = new Provider(issuer, {
  clients: [JSON.parse(client)],
  claims: { openid: ["sub"], profile: ["preferred_username"], email: ["email"], groups: ["groups"] },
  // A refresh token that is sent twice then ends its whole grant.
  rotateRefreshToken: true,
  findAccount(_, sub) {
    const claims = JSON.parse(readFileSync(`${folder}/people.json`))[sub];
    return claims ? { accountId: sub, claims: () => ({ sub, ...claims }) } : undefined;
  },
});
provider.on("grant.success", ({ oidc }) => {
  const grant = { type: oidc.params.grant_type, sub: oidc.account.accountId, in_body: !!oidc.params.client_secret };
  appendFileSync(`${folder}/grants.jsonl`, `${JSON.stringify(grant)}\n`);
});
server.on("request", provider.callback());
console.log("ready");
