import { sign, type KeyObject } from "node:crypto";
import asn1 from "node-forge/lib/asn1.js";

// node-forge only assembles ASN.1 here. It cannot do ECDSA, so keys and signatures are node:crypto's.
export type Der = ReturnType<typeof asn1.create>;

const { UNIVERSAL, CONTEXT_SPECIFIC } = asn1.Class;
const SHA256_WITH_RSA = "1.2.840.113549.1.1.11";
const ECDSA_WITH_SHA256 = "1.2.840.10045.4.3.2";
const ORGANIZATION = "2.5.4.10";
const SUBJECT_ALT_NAME = "2.5.29.17";

export function primitive(type: keyof typeof asn1.Type, content: Uint8Array): Der {
  return asn1.create(UNIVERSAL, asn1.Type[type], false, Buffer.from(content).toString("latin1"));
}

export function sequence(...members: Der[]): Der {
  return asn1.create(UNIVERSAL, asn1.Type.SEQUENCE, true, members);
}

export function set(...members: Der[]): Der {
  return asn1.create(UNIVERSAL, asn1.Type.SET, true, members);
}

/** `[tag]`: constructed from members, or primitive from bytes. */
export function tagged(tag: number, content: Der[] | Buffer): Der {
  return Array.isArray(content)
    ? asn1.create(CONTEXT_SPECIFIC, tag, true, content)
    : asn1.create(CONTEXT_SPECIFIC, tag, false, content.toString("latin1"));
}

export function objectId(id: string): Der {
  return asn1.create(UNIVERSAL, asn1.Type.OID, false, asn1.oidToDer(id).getBytes());
}

export const TRUE: Der = primitive("BOOLEAN", Buffer.of(0xff));

export function encodeDer(value: Der): Buffer {
  return Buffer.from(asn1.toDer(value).getBytes(), "latin1");
}

export function decodeDer(bytes: Buffer): Der {
  // By default forge guesses that a bit string holds more ASN.1, which would take keys and signatures apart.
  const fromDer = asn1.fromDer as unknown as (bytes: string, options: { decodeBitStrings: boolean }) => Der;
  return fromDer(bytes.toString("latin1"), { decodeBitStrings: false });
}

export function membersOf(value: Der | undefined): Der[] {
  return Array.isArray(value?.value) ? value.value : [];
}

export function contentOf(value: Der | undefined): Buffer {
  return Buffer.from(typeof value?.value === "string" ? value.value : "", "latin1");
}

export function organizationName(organization: string): Der {
  return sequence(set(sequence(objectId(ORGANIZATION), primitive("UTF8", Buffer.from(organization)))));
}

export function publicKeyInfo(publicKey: KeyObject): Der {
  return decodeDer(publicKey.export({ type: "spki", format: "der" }));
}

export function extension(id: string, critical: boolean, value: Der): Der {
  return sequence(objectId(id), ...(critical ? [TRUE] : []), primitive("OCTETSTRING", encodeDer(value)));
}

/** Critical, as RFC 5280 demands when the subject says nothing. Names with a scheme are URIs, the rest DNS names. */
export function subjectAltNames(names: readonly string[]): Der {
  const generalNames = names.map((name) => tagged(name.includes("://") ? 6 : 2, Buffer.from(name)));
  return extension(SUBJECT_ALT_NAME, true, sequence(...generalNames));
}

export function signatureAlgorithm(key: KeyObject): Der {
  if (key.asymmetricKeyType !== "rsa") return sequence(objectId(ECDSA_WITH_SHA256));
  return sequence(objectId(SHA256_WITH_RSA), primitive("NULL", Buffer.alloc(0)));
}

/** The envelope that requests and certificates share, as PEM. */
export function signedPem(label: string, body: Der, key: KeyObject): string {
  const signature = primitive("BITSTRING", Buffer.concat([Buffer.of(0), sign("sha256", encodeDer(body), key)]));
  const base64 = encodeDer(sequence(body, signatureAlgorithm(key), signature)).toString("base64");
  return `-----BEGIN ${label}-----\n${base64.replace(/.{1,64}/g, "$&\n")}-----END ${label}-----\n`;
}
