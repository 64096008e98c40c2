import { createHash, createPublicKey, randomBytes, verify, X509Certificate, type KeyObject } from "node:crypto";
import { AgentError } from "../base/errors.ts";
import { pemBlocks } from "./certificate.ts";
import * as der from "./der.ts";

export interface Issuer {
  /** PEM. */
  readonly certificate: string;
  readonly key: KeyObject;
}

export interface Validity {
  readonly notBeforeMs: number;
  readonly notAfterMs: number;
}

const BASIC_CONSTRAINTS = "2.5.29.19";
const KEY_USAGE = "2.5.29.15";
const EXTENDED_KEY_USAGE = "2.5.29.37";
const SUBJECT_KEY_ID = "2.5.29.14";
const AUTHORITY_KEY_ID = "2.5.29.35";
const SERVER_AND_CLIENT = ["1.3.6.1.5.5.7.3.1", "1.3.6.1.5.5.7.3.2"];
/** Bit strings: the count of unused bits, then the bits. */
const SIGN_AND_ENCIPHER = Buffer.of(5, 0xa0);
const SIGN_CERTIFICATES_AND_CRLS = Buffer.of(1, 0x06);

/** RFC 5280 wants two-digit years until 2049, and four after. */
function time(atMs: number): der.Der {
  const digits = new Date(atMs).toISOString().replace(/[-:T]|\.\d+/g, "");
  if (digits < "2050") return der.primitive("UTCTIME", Buffer.from(digits.slice(2)));
  return der.primitive("GENERALIZEDTIME", Buffer.from(digits));
}

/** What a certificate must say of its issuer. Roots in rotation often share a name, and only the key id differs. */
function referenceTo(certificate: string): { name: der.Der; extensions: der.Der[] } {
  const [body] = der.membersOf(der.decodeDer(new X509Certificate(certificate).raw));
  const [name, , tagged] = der.membersOf(body).slice(5);
  if (!name) throw new AgentError("BAD_ISSUER", "the issuer's certificate is not X.509 version 3");
  const ownExtensions = der.membersOf(der.membersOf(tagged)[0]).map(der.membersOf);
  const keyIdExtension = ownExtensions.find(([id]) =>
    der.contentOf(id).equals(der.contentOf(der.objectId(SUBJECT_KEY_ID))),
  );
  if (!keyIdExtension) return { name, extensions: [] };
  const keyId = der.contentOf(der.decodeDer(der.contentOf(keyIdExtension.at(-1))));
  return { name, extensions: [der.extension(AUTHORITY_KEY_ID, false, der.sequence(der.tagged(0, keyId)))] };
}

interface Contents {
  readonly issuer: der.Der;
  readonly subject: der.Der;
  readonly publicKey: KeyObject;
  readonly validity: Validity;
  readonly extensions: der.Der[];
}

function signCertificate({ issuer, subject, publicKey, validity, extensions }: Contents, key: KeyObject): string {
  // A fixed first byte keeps the serial number positive and minimally encoded.
  const serialNumber = Buffer.concat([Buffer.of(0x40), randomBytes(15)]);
  const body = der.sequence(
    der.tagged(0, [der.primitive("INTEGER", Buffer.of(2))]),
    der.primitive("INTEGER", serialNumber),
    der.signatureAlgorithm(key),
    issuer,
    der.sequence(time(validity.notBeforeMs), time(validity.notAfterMs)),
    subject,
    der.publicKeyInfo(publicKey),
    der.tagged(3, [der.sequence(...extensions)]),
  );
  return der.signedPem("CERTIFICATE", body, key);
}

/** A self-signed root, in PEM. */
export function createRoot(key: KeyObject, organization: string, validity: Validity): string {
  const publicKey = createPublicKey(key);
  const keyId = createHash("sha256")
    .update(der.encodeDer(der.publicKeyInfo(publicKey)))
    .digest();
  const extensions = [
    der.extension(KEY_USAGE, true, der.primitive("BITSTRING", SIGN_CERTIFICATES_AND_CRLS)),
    der.extension(BASIC_CONSTRAINTS, true, der.sequence(der.TRUE)),
    der.extension(SUBJECT_KEY_ID, false, der.primitive("OCTETSTRING", keyId.subarray(0, 20))),
  ];
  const name = der.organizationName(organization);
  return signCertificate({ issuer: name, subject: name, publicKey, validity, extensions }, key);
}

/** A certificate for both ends of mutual TLS, in PEM. `names` are SPIFFE ids or DNS names. */
export function issueLeaf(issuer: Issuer, publicKey: KeyObject, names: readonly string[], validity: Validity): string {
  const reference = referenceTo(issuer.certificate);
  const extensions = [
    ...reference.extensions,
    der.extension(KEY_USAGE, true, der.primitive("BITSTRING", SIGN_AND_ENCIPHER)),
    der.extension(EXTENDED_KEY_USAGE, false, der.sequence(...SERVER_AND_CLIENT.map(der.objectId))),
    der.extension(BASIC_CONSTRAINTS, true, der.sequence()),
    der.subjectAltNames(names),
  ];
  const contents = { issuer: reference.name, subject: der.sequence(), publicKey, validity, extensions };
  return signCertificate(contents, issuer.key);
}

/** The key that a request wants certified, once its signature shows that the sender holds it. */
export function publicKeyOfCsr(csr: string): KeyObject {
  const [block = ""] = pemBlocks(csr, "CERTIFICATE REQUEST");
  try {
    const [request, , signature] = der.membersOf(der.decodeDer(Buffer.from(block.replace(/-----.*/g, ""), "base64")));
    const keyInfo = der.membersOf(request)[2];
    if (!request || !keyInfo) throw new Error("it has no public key");
    const publicKey = createPublicKey({ key: der.encodeDer(keyInfo), format: "der", type: "spki" });
    const signed = (digest: string): boolean =>
      verify(digest, der.encodeDer(request), publicKey, der.contentOf(signature).subarray(1));
    if (!["sha256", "sha384", "sha512"].some(signed)) throw new Error("its signature does not match its key");
    return publicKey;
  } catch (cause) {
    throw new AgentError("BAD_CSR", "the certificate request is not a correctly signed PKCS#10 request", { cause });
  }
}
