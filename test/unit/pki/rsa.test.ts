import { checkPrimeSync, generatePrimeSync } from "node:crypto";
import { expect, test } from "vitest";
import { generateKey } from "../../../src/pki/keys.ts";
import { generateKeyQuickly, rsaKeyFromPrimes } from "../../../src/pki/rsa.ts";

const toBigInt = (base64) => BigInt(`0x${Buffer.from(base64, "base64url").toString("hex")}`);

function primeFrom(start, stride = 2n) {
  let candidate = start;
  while (!checkPrimeSync(candidate)) candidate += stride;
  return candidate;
}

test("OpenSSL's own primes give OpenSSL's own key, in every part", async () => {
  const expected = (await generateKey({ algorithm: "RSA", bits: 2048 })).export({ format: "jwk" });
  expect(rsaKeyFromPrimes(toBigInt(expected.p), toBigInt(expected.q), 2048).export({ format: "jwk" })).toEqual(
    expected,
  );
});

test("the quick key has the size and exponent that were asked for", async () => {
  const key = await generateKeyQuickly({ algorithm: "RSA", bits: 2048 });
  expect(key.asymmetricKeyDetails).toEqual({ modulusLength: 2048, publicExponent: 65537n });
});

// The conditions scale with the size, and small primes are quick to find.
test("primes that FIPS 186 rules out make no key", () => {
  const [p, q] = [primeFrom((3n << 510n) + 1n), primeFrom((7n << 509n) + 1n)];
  expect(rsaKeyFromPrimes(p, q, 1024)).toBeDefined();
  const ruledOut = {
    "below the square root of two times a power of two": primeFrom((1n << 511n) + 1n),
    "too long": generatePrimeSync(513, { bigint: true }),
    "too close to the other": primeFrom(p + 2n),
    "one more than a multiple of the exponent": primeFrom((q / 131074n + 1n) * 131074n + 1n, 131074n),
  };
  for (const [why, prime] of Object.entries(ruledOut)) expect(rsaKeyFromPrimes(p, prime, 1024), why).toBeUndefined();
});
