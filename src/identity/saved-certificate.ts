import { createHash } from "node:crypto";
import { mkdir } from "node:fs/promises";
import { dirname, join } from "node:path";
import { describeError } from "../base/errors.ts";
import type { Logger } from "../base/log.ts";
import { chainsTo, parseKeyedChain, parseRoots } from "../pki/pem.ts";
import type { StateLocations } from "../state/locations.ts";
import { readStateFile, setAside, writeStateFile, type StateFormat } from "../state/state-file.ts";
import type { Issued } from "./issued.ts";

const FORMAT: StateFormat = { kind: "certificate", version: 1 };
const FILE_NAME = "certificate";
const WHAT = "the workload certificate";

/** Whom a certificate must be for. */
export interface Holder {
  /** The SPIFFE id that we ask for. The CA goes by the token, so the leaf may name another trust domain. */
  readonly identity: string;
  /** The roots that verify the CA at present. None for a plaintext CA. */
  readonly linkRoots: readonly string[];
}

interface Payload {
  readonly identity: string;
  readonly linkRootsDigest: string;
  readonly receivedAtMs: number;
  readonly chain: string;
  readonly key: string;
  readonly roots: string;
}

function digestOf(roots: readonly string[]): string {
  return createHash("sha256").update(roots.toSorted().join("")).digest("hex");
}

function parsePayload(bytes: Buffer): Payload {
  try {
    return JSON.parse(bytes.toString()) as Payload;
  } catch {
    // The parser's own message quotes the text, which holds the key.
    throw new Error("it is not JSON");
  }
}

/** Throws the reason why it may not be used. */
function restore(bytes: Buffer, holder: Holder, nowMs: number): Issued {
  const payload = parsePayload(bytes);
  const certificate = parseKeyedChain(payload, { chain: "it", key: "its key" });
  if (payload.identity !== holder.identity) throw new Error(`it is for ${payload.identity}, not ${holder.identity}`);
  if (certificate.notAfterMs <= nowMs)
    throw new Error(`it expired at ${new Date(certificate.notAfterMs).toISOString()}`);
  // A CA may serve TLS under one root and sign under another, and a rotation adds a root before it drops one.
  if (payload.linkRootsDigest !== digestOf(holder.linkRoots) && !chainsTo(certificate.chain, holder.linkRoots)) {
    throw new Error("it was issued under another trust root");
  }
  return { certificate, roots: parseRoots(payload.roots, "it"), receivedAtMs: Math.min(payload.receivedAtMs, nowMs) };
}

/** The workload's key and certificate, kept for the next start where the settings allow that. Nothing here rejects. */
export class SavedCertificate {
  /** Why there was none to start with. */
  refusal: string | undefined;

  private readonly locations: StateLocations;
  private readonly log: Logger;
  private path: string | undefined;
  private writing: Promise<void> = Promise.resolve();

  constructor(locations: StateLocations, log: Logger) {
    this.locations = locations;
    this.log = log;
    this.path = locations.keyDirectory && join(locations.keyDirectory, FILE_NAME);
  }

  async load(holder: () => Holder, nowMs: number): Promise<Issued | undefined> {
    const { path } = this;
    if (!path) {
      this.refusal = "No certificate is saved, since HOLDFAST_SAVE_KEYS does not allow it here.";
      return undefined;
    }
    const reading = await readStateFile(path, FORMAT);
    if (reading.outcome === "absent") return undefined;
    try {
      if (reading.outcome !== "read") throw new Error(reading.reason);
      return restore(reading.payload, holder(), nowMs);
    } catch (error) {
      this.refusal = `The saved certificate is not used: ${describeError(error)}.`;
      if (reading.outcome === "newer") this.path = undefined;
      else await setAside(path);
      this.log.warn(`${path} is ${this.path ? "set aside" : "left untouched and unused"}: ${describeError(error)}`);
      return undefined;
    }
  }

  save(issued: Issued, holder: () => Holder): void {
    const { path } = this;
    if (!path) return;
    this.writing = this.writing
      .then(() => this.write(path, issued, holder()))
      .then(
        () => this.locations.writeSucceeded(WHAT),
        (error: unknown) => this.locations.writeFailed(WHAT, error),
      );
  }

  stop(): Promise<void> {
    return this.writing;
  }

  private async write(path: string, { certificate, roots, receivedAtMs }: Issued, holder: Holder): Promise<void> {
    const payload: Payload = {
      identity: holder.identity,
      linkRootsDigest: digestOf(holder.linkRoots),
      receivedAtMs,
      chain: certificate.chain,
      key: certificate.key,
      roots: roots.join(""),
    };
    await mkdir(dirname(path), { recursive: true, mode: 0o700 });
    await writeStateFile(path, FORMAT, Buffer.from(JSON.stringify(payload)));
  }
}
