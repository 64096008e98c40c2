import { X509Certificate } from "node:crypto";
import type { Resource } from "./dump.ts";
import { type Message, messageAt, messagesAt, textAt } from "./message.ts";

export interface SecretCertificate {
  /** `undefined` if the secret has none yet, names a file, or holds something else. */
  readonly certificate: X509Certificate | undefined;
  /** Only for the bundles of a SPIFFE validator. */
  readonly trustDomain?: string;
}

function firstCertificate(source: Message | undefined): X509Certificate | undefined {
  try {
    return new X509Certificate(
      textAt(source, "inline_string") || Buffer.from(textAt(source, "inline_bytes"), "base64"),
    );
  } catch {
    return undefined;
  }
}

/** The leaf of a chain, the first root of a bundle, or one root for each federated trust domain. */
export function certificatesOf({ config }: Resource): SecretCertificate[] {
  const context = messageAt(config, "validation_context");
  const bundles = messagesAt(context, "custom_validator_config", "typed_config", "trust_domains").map((domain) => ({
    certificate: firstCertificate(messageAt(domain, "trust_bundle")),
    trustDomain: textAt(domain, "name"),
  }));
  if (bundles.length > 0) return bundles;
  const source = messageAt(config, "tls_certificate", "certificate_chain") ?? messageAt(context, "trusted_ca");
  return [{ certificate: firstCertificate(source) }];
}

/** RFC 3339, to the second. */
export function formatTime(timeMs: number): string {
  return new Date(timeMs).toISOString().replace(/\.\d+Z$/, "Z");
}
