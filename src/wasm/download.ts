import { once } from "node:events";
import type { IncomingHttpHeaders, IncomingMessage } from "node:http";
import { type ConnectionOptions, rootCertificates } from "node:tls";
import { backoffMs, type Backoff } from "../base/backoff.ts";
import { sleep } from "../base/clock.ts";
import { formatDuration } from "../base/duration.ts";
import { AgentError, describeError, errorCode } from "../base/errors.ts";
import type { Runtime } from "../base/runtime.ts";
import { HOLDFAST_VERSION } from "../base/version.ts";
import type { WasmConfig } from "../config/areas/wasm.ts";
import { systemBundlePath } from "../pki/files.ts";
import { readBundle } from "../pki/pem.ts";
import { openRequest, proxyOf } from "./connection.ts";
import { isListed } from "./hosts.ts";
import { tooLarge } from "./unpack.ts";

export interface Reply {
  readonly status: number;
  readonly headers: IncomingHttpHeaders;
  /** Empty unless the status is 200. */
  readonly body: Buffer;
}

export interface Request {
  readonly url: URL;
  readonly maxBytes: number;
  readonly accept?: string;
  readonly authorization?: string;
  /** Makes it a POST. */
  readonly form?: URLSearchParams;
  /** Throws to refuse a redirect. */
  readonly checkRedirect?: (url: URL) => void;
}

const MAX_REDIRECTS = 10;
const REDIRECTS = [301, 302, 303, 307, 308];
const RETRY: Backoff = { firstMs: 500, longestMs: 4000, jitter: 0.5 };

/** A time-out, a rate limit, or a server's error that may not last. */
function isTransient(status: number): boolean {
  return status === 408 || status === 429 || (status >= 500 && ![501, 505, 511].includes(status));
}

/** The wait that the server asks for. The fetch's own time limit cuts a long one short. */
function retryAfterMs(outcome: Reply | Error): number {
  return outcome instanceof Error ? 0 : Number(outcome.headers["retry-after"]) * 1000 || 0;
}

/** What TLS makes of a server that answers in plain HTTP. */
export function spokePlainHttp(error: unknown): boolean {
  return /wrong version number|packet length too long/i.test(describeError(error));
}

function isUntrusted(error: unknown): boolean {
  return /CERT|UNABLE_TO_VERIFY|UNABLE_TO_GET_ISSUER/.test(errorCode(error) ?? "");
}

async function readBody(response: IncomingMessage, maxBytes: number): Promise<Buffer> {
  if (Number(response.headers["content-length"]) > maxBytes) throw tooLarge(maxBytes);
  const chunks: Buffer[] = [];
  let length = 0;
  for await (const chunk of response as AsyncIterable<Buffer>) {
    length += chunk.length;
    if (length > maxBytes) throw tooLarge(maxBytes);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

/** The HTTP requests of one fetch, which share its time limit. */
export class Downloader {
  private readonly config: WasmConfig;
  private readonly signal: AbortSignal;
  private readonly runtime: Runtime;
  private roots: string | undefined;

  /** The signal's reason says why the fetch was given up. */
  constructor(config: WasmConfig, signal: AbortSignal, runtime: Runtime) {
    this.config = config;
    this.signal = signal;
    this.runtime = runtime;
  }

  /** Follows redirects, and tries again after what may be a transient fault. Any status is a reply. */
  async send(request: Request): Promise<Reply> {
    for (let attempt = 1; ; attempt++) {
      let outcome: Reply | Error;
      try {
        outcome = await this.follow(request);
        if (!isTransient(outcome.status)) return outcome;
      } catch (cause) {
        if (cause instanceof AgentError || spokePlainHttp(cause)) throw cause;
        if (isUntrusted(cause)) {
          const remedy = "Add its root to SSL_CERT_FILE, or its host to WASM_INSECURE_REGISTRIES.";
          throw new AgentError("WASM_UNTRUSTED", `the server is not trusted: ${describeError(cause)}`, {
            remedy,
            cause,
          });
        }
        outcome = new AgentError(errorCode(cause) ?? "WASM_UNREACHABLE", describeError(cause), { cause });
      }
      const isLast = attempt >= this.config.attempts;
      const delayMs = Math.max(backoffMs(RETRY, attempt - 1, this.runtime.random()), retryAfterMs(outcome));
      if (!isLast) await sleep(this.runtime.clock, delayMs, this.signal);
      if (!isLast && !this.signal.aborted) continue;
      if (outcome instanceof Error) throw outcome;
      return outcome;
    }
  }

  private async follow(first: Request): Promise<Reply> {
    let request = first;
    for (let redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
      const reply = await this.exchange(request);
      if (!REDIRECTS.includes(reply.status) || reply.headers.location === undefined) return reply;
      const url = new URL(reply.headers.location, request.url);
      first.checkRedirect?.(url);
      // Registries send blobs on to object stores, which must not get the login.
      request = url.origin === first.url.origin ? { ...first, url } : { url, maxBytes: first.maxBytes };
    }
    throw new AgentError("WASM_REDIRECTS", `the server redirected more than ${MAX_REDIRECTS} times`);
  }

  private async exchange({ url, maxBytes, accept, authorization, form }: Request): Promise<Reply> {
    const { requestTimeoutMs, proxyVariables, blockedRanges } = this.config;
    this.signal.throwIfAborted();
    const own = new AbortController();
    const abort = (): void => own.abort(this.signal.reason);
    const timeOut = (): void => own.abort(new Error(`no whole answer within ${formatDuration(requestTimeoutMs)}`));
    const cancelTimer = requestTimeoutMs > 0 ? this.runtime.clock.after(requestTimeoutMs, timeOut) : undefined;
    this.signal.addEventListener("abort", abort);
    const headers = {
      "user-agent": `holdfast/${HOLDFAST_VERSION}`,
      ...(accept && { accept }),
      ...(authorization && { authorization }),
      ...(form && { "content-type": "application/x-www-form-urlencoded" }),
    };
    try {
      const options = {
        method: form ? "POST" : "GET",
        headers,
        tlsFor: (server: URL) => this.tlsFor(server),
        blockedRanges,
        signal: own.signal,
      };
      const outgoing = await openRequest(url, options, proxyOf(url, proxyVariables));
      outgoing.on("error", () => undefined).end(form?.toString());
      // After a 101 the request gives neither a response nor an error, even when its signal aborts.
      const [response] = (await once(outgoing, "response", { signal: own.signal })) as [IncomingMessage];
      const status = response.statusCode ?? 0;
      const body = status === 200 ? await readBody(response, maxBytes) : Buffer.alloc(0);
      return { status, headers: response.headers, body };
    } catch (error) {
      throw own.signal.aborted ? own.signal.reason : error;
    } finally {
      cancelTimer?.();
      this.signal.removeEventListener("abort", abort);
      own.abort();
    }
  }

  private tlsFor(url: URL): ConnectionOptions {
    if (url.protocol !== "https:") return {};
    const { rootsPath = systemBundlePath(), insecureHosts, tlsLimits } = this.config;
    if (isListed(url, insecureHosts)) return { ...tlsLimits, rejectUnauthorized: false };
    this.roots ??= rootsPath ? readBundle(rootsPath) : rootCertificates.join("\n");
    // Explicit, since NODE_TLS_REJECT_UNAUTHORIZED, which an app's variables may bring, changes Node's default.
    return { ...tlsLimits, ca: this.roots, rejectUnauthorized: true };
  }
}

/** The body of a reply that had to succeed. `what` names the thing that was asked for. */
export function bodyOf({ status, body }: Reply, what: string): Buffer {
  if (status === 200) return body;
  const remedy = { 401: "Check the login.", 403: "Check the login.", 404: "Check the URL." }[status];
  throw new AgentError("WASM_REFUSED", `the server answered ${status} for ${what}`, { remedy });
}
