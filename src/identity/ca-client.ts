import type { KeyObject } from "node:crypto";
import { describeError, errorCode } from "../base/errors.ts";
import type { Runtime } from "../base/runtime.ts";
import type { CaConfig } from "../config/areas/identity.ts";
import type { KeyedChain } from "../pki/certificate.ts";
import { generateKey, keyToPem } from "../pki/keys.ts";
import { certificateRequest } from "../wire/ca.ts";
import type { Network } from "../wire/dial.ts";
import type { FailureCause, LinkCredentials } from "../wire/link.ts";
import { Resolver } from "../wire/resolver.ts";
import { jsonToStruct } from "../wire/standard.ts";
import { callCa, type CaReply } from "./ca-call.ts";
import { linkCredentials } from "./credentials.ts";
import { issuedFromAnswer, type Issued } from "./issued.ts";
import type { CaMetrics } from "./metrics.ts";
import type { Setback } from "./renewal.ts";

type Endpoint = CaConfig["endpoints"][number];

export interface CaFailure {
  /** The same for as long as things fail in the same way, so that an outage is logged once. */
  readonly signature: string;
  readonly message: string;
  readonly setback: Setback;
}

export type CaOutcome = { readonly issued: Issued; readonly address: string } | { readonly failure: CaFailure };

/** A CA that hands the request on to an outside signer can take a minute, so the deadline grows after each timeout. */
const FIRST_TIMEOUT_MS = 10_000;
const LONGEST_TIMEOUT_MS = 80_000;

function asSentence(text: string): string {
  return text.replace(/[.\s]*$/, ".");
}

function remedyFor(cause: FailureCause, { tls, tokenPath }: Endpoint, sent: LinkCredentials): string {
  if (cause === "tls") return ` Check that ${tls?.rootPath} is this mesh's root, and that CA_ADDR names its CA.`;
  if (cause !== "unauthenticated") return "";
  return sent.headers.authorization
    ? ` Check that the token in ${tokenPath} has not expired, and that ISTIO_META_CLUSTER_ID is right.`
    : ` There is no usable token in ${tokenPath}: put a fresh one there, which the sidecar's user can read.`;
}

/** Gets certificates signed. */
export class CaClient {
  private readonly config: CaConfig;
  private readonly identity: string;
  private readonly runtime: Runtime;
  private readonly metrics: CaMetrics;
  private readonly network: Network;
  /** Kept until it is signed, so that a long outage does not generate a key for each retry. */
  private key: Promise<KeyObject> | undefined;
  private timeoutMs = FIRST_TIMEOUT_MS;

  constructor(config: CaConfig, identity: string, metrics: CaMetrics, runtime: Runtime) {
    this.config = config;
    this.identity = identity;
    this.runtime = runtime;
    this.metrics = metrics;
    const { clock } = runtime;
    this.network = { resolver: new Resolver(clock), proxyVariables: config.proxyVariables, clock };
  }

  /** Tries each address in order. Never rejects. */
  async request(client: KeyedChain | undefined, signal: AbortSignal): Promise<CaOutcome> {
    const startedMs = this.runtime.clock.monotonicMs();
    const failures: CaFailure[] = [];
    for (const endpoint of this.config.endpoints) {
      if (failures.length > 0) this.metrics.retried();
      const outcome = await this.ask(endpoint, client, signal);
      if ("issued" in outcome) {
        this.key = undefined;
        this.metrics.requested(this.runtime.clock.monotonicMs() - startedMs, true);
        return outcome;
      }
      failures.push(outcome.failure);
    }
    this.metrics.requested(this.runtime.clock.monotonicMs() - startedMs, false);
    return {
      failure: {
        signature: failures.map(({ signature }) => signature).join(),
        message: failures.map(({ message }) => message).join(" "),
        setback: failures.some(({ setback }) => setback === "refused") ? "refused" : "unreachable",
      },
    };
  }

  private nextKey(): Promise<KeyObject> {
    if (!this.key) {
      this.key = generateKey(this.config.keySpec);
      // Whoever awaits it reports the error.
      this.key.catch(() => (this.key = undefined));
    }
    return this.key;
  }

  private async ask(endpoint: Endpoint, client: KeyedChain | undefined, signal: AbortSignal): Promise<CaOutcome> {
    const { address } = endpoint;
    let setback: Setback = "unreachable";
    try {
      // Loaded while the key is made, since the first request to the control plane need not wait for node-forge.
      const [key, { createCsr }] = await Promise.all([this.nextKey(), import("../pki/csr.ts")]);
      const credentials = linkCredentials(endpoint, address, client);
      const reply = await this.call(address, credentials, createCsr(key, this.identity), signal);
      if ("cause" in reply) {
        if (reply.cause === "silent") this.timeoutMs = Math.min(LONGEST_TIMEOUT_MS, 2 * this.timeoutMs);
        const message = `${address} (${reply.cause}): ${asSentence(reply.detail)}${remedyFor(reply.cause, endpoint, credentials)}`;
        // A Service with no endpoints gives both in turn: kube-proxy refuses by ICMP, which the node's kernel rations.
        const signature = reply.cause === "timeout" ? "refused" : reply.cause;
        return { failure: { signature, message, setback: reply.refusal ? "refused" : "unreachable" } };
      }
      for (const warning of reply.warnings) this.runtime.logging("ca").warn(warning);
      // The CA has done its work, even if the answer proves to be useless.
      setback = "refused";
      const issued = issuedFromAnswer(reply.chain, keyToPem(key, this.config.pkcs8), this.runtime.clock.wallMs());
      return { issued, address };
    } catch (error) {
      const message = `${address}: ${asSentence(describeError(error))}`;
      return { failure: { signature: errorCode(error) ?? "", message, setback } };
    }
  }

  private call(address: string, credentials: LinkCredentials, csr: string, signal: AbortSignal): Promise<CaReply> {
    const request = certificateRequest.encode({
      csr,
      validityDuration: Math.floor(this.config.lifetimeMs / 1000),
      metadata: jsonToStruct({ CertSigner: this.config.certSigner }),
    });
    const call = { address, credentials, request, timeoutMs: this.timeoutMs, onRetry: () => this.metrics.retried() };
    return callCa(call, this.network, signal);
  }
}
