import type { KeyProvider } from "../config/areas/identity.ts";
import type { KeyedChain } from "../pki/certificate.ts";
import { privateKeyMethodConfig, secret, type DataSource, type TlsCertificate } from "../wire/sds.ts";
import { TYPE_URL_PREFIX } from "../wire/type-urls.ts";

const PROVIDER_TYPES: Readonly<Record<KeyProvider["name"], string>> = {
  cryptomb: "envoy.extensions.private_key_providers.cryptomb.v3alpha.CryptoMbPrivateKeyMethodConfig",
  qat: "envoy.extensions.private_key_providers.qat.v3alpha.QatPrivateKeyMethodConfig",
};

function inline(text: string): DataSource {
  return { inlineBytes: Buffer.from(text) };
}

function providerFor(key: string, { name, pollDelayMs, fallback }: KeyProvider): TlsCertificate["privateKeyProvider"] {
  const pollDelay = { seconds: Math.floor(pollDelayMs / 1000), nanos: Math.round((pollDelayMs % 1000) * 1e6) };
  const value = privateKeyMethodConfig.encode({ privateKey: inline(key), pollDelay });
  const typedConfig = { typeUrl: TYPE_URL_PREFIX + PROVIDER_TYPES[name], value };
  return { providerName: name, typedConfig, fallback: fallback || undefined };
}

export function encodeCertificate(name: string, { chain, key }: KeyedChain, provider: KeyProvider | undefined): Buffer {
  const keyPart = provider ? { privateKeyProvider: providerFor(key, provider) } : { privateKey: inline(key) };
  return secret.encode({ name, tlsCertificate: { certificateChain: inline(chain), ...keyPart } });
}

/** The revocation list goes by name: Envoy follows that file itself. */
export function encodeRoots(name: string, roots: string, crlPath: string | undefined): Buffer {
  const crl = crlPath === undefined ? undefined : { filename: crlPath };
  return secret.encode({ name, validationContext: { trustedCa: inline(roots), crl } });
}
