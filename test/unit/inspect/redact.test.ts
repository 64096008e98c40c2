import { expect, test } from "vitest";
import { redact } from "../../../src/inspect/redact.ts";
import { createAuthority } from "../../support/authority.ts";
import { agentSecret } from "../../support/resources.ts";
import { asDump, certificateSecret, reviewsConfig } from "../../support/reviews-config.ts";

const SECRET = "s3cr3t-Value";
const pair = createAuthority().issue(["spiffe://td/ns/a/sa/b"]);

test.for([
  { private_key: { inline_string: SECRET } },
  { tlsCertificate: { password: { inlineBytes: SECRET }, pkcs12: { inlineBytes: SECRET } } },
  { secret: { name: "hmac", generic_secret: { secret: { inline_string: SECRET } } } },
  { session_ticket_keys: { keys: [{ inline_bytes: SECRET }] } },
  { key_values: { ISTIO_META_WASM_IMAGE_PULL_SECRET: SECRET } },
  { metadata: { PROXY_CONFIG: { proxyMetadata: { XDS_HEADER_X_API_KEY: SECRET } } } },
  { call_credentials: [{ access_token: SECRET }] },
  { header: { key: "Authorization", value: SECRET } },
  { header: { key: "x-auth-token", raw_value: SECRET } },
  { headers: [{ name: "x-api-key", string_match: { exact: SECRET } }] },
  { inline_code: `headers:add("x", "Bearer ${SECRET}")` },
  { uri: `https://user:${SECRET}@registry.test/plugin` },
  { uri: `https://bucket.test/plugin.wasm?v=1&X-Amz-Signature=${SECRET}` },
  { configuration: { value: JSON.stringify({ client_secret: SECRET }) } },
  { local_jwks: { inline_string: JSON.stringify({ keys: [{ kty: "oct", k: SECRET }] }) } },
  { value: `eyJhbGciOiJub25lIn0.eyJzdWIiOiJhIn0.${SECRET}` },
  { message: `rejected: header {\n key: "authorization"\n value: "${SECRET}"\n }` },
])("%j loses its secret", (config) => {
  const shown = JSON.stringify(redact(config));
  expect(shown).not.toContain(SECRET);
  expect(shown).toContain("[redacted]");
});

test("a private key is found under any name, encoded or cut short", () => {
  const anywhere = { a: pair.key, b: Buffer.from(pair.chain + pair.key).toString("base64"), c: pair.key.slice(0, 90) };
  expect(redact(anywhere)).toEqual({ a: "[redacted]\n", b: "[redacted]", c: "[redacted]" });
});

test("certificates stay, beside their hidden keys", () => {
  const secret = certificateSecret("default", pair);
  const private_key = { inline_bytes: "[redacted]" };
  expect(redact({ secret }).secret.tls_certificate).toEqual({ ...secret.tls_certificate, private_key });
});

test("config that only points at a secret, or is named after one, is left alone", () => {
  const harmless = {
    dump: asDump(reviewsConfig()),
    private_key: { filename: "/etc/certs/key.pem" },
    token_secret: agentSecret("oauth"),
    route: { name: "issue-token", match: { prefix: "/token" }, route: { cluster: "auth" } },
    message: "no Bearer token was sent",
  };
  expect(redact(harmless)).toEqual(harmless);
});
