// JWTs with the claims of a Kubernetes service account token. Whoever can read the CA's key can make them.
import { createHmac, hkdfSync, timingSafeEqual, type KeyObject } from "node:crypto";
import { AgentError } from "../../base/errors.ts";

export interface Identity {
  readonly namespace: string;
  readonly serviceAccount: string;
}

interface Claims {
  readonly sub: string;
  readonly exp: number;
}

const ISSUER = "holdfast-control-plane";

const encodePart = (value: object): string => Buffer.from(JSON.stringify(value)).toString("base64url");

/** With a key derived from the CA's, so that the folder needs no file that istiod's does not have. */
function sign(caKey: KeyObject, content: string): Buffer {
  const secret = hkdfSync("sha256", caKey.export({ format: "der", type: "pkcs8" }), "", ISSUER, 32);
  return createHmac("sha256", Buffer.from(secret)).update(content).digest();
}

export function parseAccount(text: string): Identity {
  const [, namespace, serviceAccount] = /^([a-z0-9][a-z0-9-]*)\/([a-z0-9][a-z0-9.-]*)$/.exec(text) ?? [];
  if (namespace && serviceAccount) return { namespace, serviceAccount };
  const remedy = "Write NAMESPACE/ACCOUNT in lower case, such as default/reviews.";
  throw new AgentError("BAD_ACCOUNT", `${JSON.stringify(text)} does not name a service account`, { remedy });
}

export function issueToken(caKey: KeyObject, identity: Identity, nowMs: number, lifetimeMs: number): string {
  const claims = {
    iss: ISSUER,
    aud: ["istio-ca"],
    sub: `system:serviceaccount:${identity.namespace}:${identity.serviceAccount}`,
    iat: Math.floor(nowMs / 1000),
    exp: Math.ceil((nowMs + lifetimeMs) / 1000),
  };
  const content = `${encodePart({ alg: "HS256", typ: "JWT" })}.${encodePart(claims)}`;
  return `${content}.${sign(caKey, content).toString("base64url")}`;
}

export function unauthenticated(cause: string): AgentError {
  const remedy = `Make a token with "holdfast control-plane token NAMESPACE/ACCOUNT" and this control plane's --ca-dir.`;
  return new AgentError("UNAUTHENTICATED", `authentication failure: ${cause}`, { remedy });
}

/** The header is never read, so a token cannot choose how it is checked. */
export function verifyToken(caKey: KeyObject, token: string, nowMs: number): Identity {
  const [header, payload = "", signature = ""] = token.split(".");
  const [expected, given] = [sign(caKey, `${header}.${payload}`), Buffer.from(signature, "base64url")];
  if (given.length !== expected.length || !timingSafeEqual(given, expected)) {
    throw unauthenticated("the token was not made with this CA");
  }
  const { sub, exp } = JSON.parse(Buffer.from(payload, "base64url").toString()) as Claims;
  if (exp * 1000 <= nowMs) throw unauthenticated(`the token expired at ${new Date(exp * 1000).toISOString()}`);
  const [, , namespace = "", serviceAccount = ""] = sub.split(":");
  return { namespace, serviceAccount };
}
