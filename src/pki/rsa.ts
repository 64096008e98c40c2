import { createPrivateKey, generatePrime, getFips, sign, verify, type KeyObject } from "node:crypto";
import { generateKey, type KeySpec } from "./keys.ts";

const PUBLIC_EXPONENT = 65537n;

/** Euclid's algorithm, extended: the greatest common divisor, and the inverse of `value` where that is 1. */
function euclid(value: bigint, modulus: bigint): { divisor: bigint; inverse: bigint } {
  let [remainder, nextRemainder] = [modulus, value % modulus];
  let [coefficient, nextCoefficient] = [0n, 1n];
  while (nextRemainder !== 0n) {
    const quotient = remainder / nextRemainder;
    [remainder, nextRemainder] = [nextRemainder, remainder - quotient * nextRemainder];
    [coefficient, nextCoefficient] = [nextCoefficient, coefficient - quotient * nextCoefficient];
  }
  return { divisor: remainder, inverse: (coefficient + modulus) % modulus };
}

function base64Url(value: bigint): string {
  const hex = value.toString(16);
  return Buffer.from(hex.length % 2 ? `0${hex}` : hex, "hex").toString("base64url");
}

/** The key with these two primes, unless they fail a condition of FIPS 186-5, appendix A.1.1. */
export function rsaKeyFromPrimes(p: bigint, q: bigint, bits: number): KeyObject | undefined {
  const half = BigInt(bits / 2);
  const inRange = (prime: bigint): boolean => prime * prime >= 1n << (2n * half - 1n) && prime < 1n << half;
  const farApart = (p > q ? p - q : q - p) > 1n << (half - 100n);
  if (!inRange(p) || !inRange(q) || !farApart) return undefined;

  const leastCommonMultiple = ((p - 1n) * (q - 1n)) / euclid(p - 1n, q - 1n).divisor;
  const { divisor, inverse: d } = euclid(PUBLIC_EXPONENT, leastCommonMultiple);
  if (divisor !== 1n || d <= 1n << half) return undefined;

  const parts = { n: p * q, e: PUBLIC_EXPONENT, d, p, q, dp: d % (p - 1n), dq: d % (q - 1n), qi: euclid(q, p).inverse };
  const encoded = Object.fromEntries(Object.entries(parts).map(([name, value]) => [name, base64Url(value)]));
  const key = createPrivateKey({ format: "jwk", key: { kty: "RSA", ...encoded } });
  const sample = Buffer.from("pairwise consistency");
  return verify("sha256", sample, key, sign("sha256", sample, key)) ? key : undefined;
}

function randomPrime(bits: number): Promise<bigint> {
  return new Promise((resolve, reject) => {
    generatePrime(bits, { bigint: true }, (error, prime) => (error ? reject(error) : resolve(prime)));
  });
}

/**
 * As {@link generateKey}, for the key that a Pod's readiness waits on. OpenSSL 3.0, which Node 20 has, takes about
 * three times as long over an RSA key as over two primes. Later releases are quick by themselves, and a FIPS module
 * must make its own keys, so both are left to it.
 */
export async function generateKeyQuickly(spec: KeySpec): Promise<KeyObject> {
  const slow = process.versions.openssl.startsWith("3.0.") && !getFips();
  if (spec.algorithm !== "RSA" || !slow || spec.bits % 16 !== 0) return generateKey(spec);
  // One after the other, which leaves Envoy a core.
  const p = await randomPrime(spec.bits / 2);
  const q = await randomPrime(spec.bits / 2);
  return rsaKeyFromPrimes(p, q, spec.bits) ?? generateKey(spec);
}
