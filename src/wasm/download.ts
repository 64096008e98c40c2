import { request as plainRequest, type IncomingHttpHeaders, type IncomingMessage } from "node:http";
import { request as secureRequest, type RequestOptions } from "node:https";
import { sleep } from "../base/clock.ts";
import { formatDuration } from "../base/duration.ts";
import { AgentError, describeError, errorCode } from "../base/errors.ts";
import type { Runtime } from "../base/runtime.ts";
import { HOLDFAST_VERSION } from "../base/version.ts";
import type { WasmConfig } from "../config/areas/wasm.ts";
import { readBundle, systemBundlePath } from "../pki/pem.ts";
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

const MOST_REDIRECTS = 10;
const REDIRECTS = [301, 302, 303, 307, 308];
const FIRST_RETRY_MS = 500;

const isPassing = (status: number): boolean => status >= 500 && ![501, 505, 511].includes(status);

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

  /** Follows redirects, and tries again after what may be a passing fault. Any status is a reply. */
  async send(request: Request): Promise<Reply> {
    for (let attempt = 1; ; attempt++) {
      let outcome: Reply | Error;
      try {
        outcome = await this.follow(request);
        if (!isPassing(outcome.status)) return outcome;
      } catch (cause) {
        if (cause instanceof AgentError || spokePlainHttp(cause)) throw cause;
        if (isUntrusted(cause)) {
          const remedy = "Add its root to SSL_CERT_FILE, or its host to WASM_INSECURE_REGISTRIES.";
          throw new AgentError("WASM_UNTRUSTED", `the server is not trusted: ${describeError(cause)}`, {
            remedy,
            cause,
          });
        }
        outcome = new Error(describeError(cause), { cause });
      }
      const isLast = attempt >= this.config.attempts;
      const delayMs = FIRST_RETRY_MS * 1.5 ** (attempt - 1) * (0.5 + this.runtime.random());
      if (!isLast) await sleep(this.runtime.clock, delayMs, this.signal);
      if (!isLast && !this.signal.aborted) continue;
      if (outcome instanceof Error) throw outcome;
      return outcome;
    }
  }

  private async follow(first: Request): Promise<Reply> {
    let request = first;
    for (let redirects = 0; redirects <= MOST_REDIRECTS; redirects++) {
      const reply = await this.exchange(request);
      if (!REDIRECTS.includes(reply.status) || reply.headers.location === undefined) return reply;
      const url = new URL(reply.headers.location, request.url);
      first.checkRedirect?.(url);
      // Registries send blobs on to object stores, which must not get the login.
      request = url.origin === first.url.origin ? { ...first, url } : { url, maxBytes: first.maxBytes };
    }
    throw new AgentError("WASM_REDIRECTS", `the server redirected more than ${MOST_REDIRECTS} times`);
  }

  private exchange(request: Request): Promise<Reply> {
    const { signal, config } = this;
    const cleanUps: (() => void)[] = [];
    return new Promise<Reply>((resolve, reject) => {
      signal.throwIfAborted();
      const send = request.url.protocol === "https:" ? secureRequest : plainRequest;
      const outgoing = send(request.url, this.optionsFor(request), (response) => {
        const { statusCode: status = 0, headers } = response;
        const reading = status === 200 ? readBody(response, request.maxBytes) : Promise.resolve(Buffer.alloc(0));
        reading.then((body) => resolve({ status, headers, body }), reject);
      });
      const abort = (): void => reject(signal.reason as Error);
      const timeOut = (): void =>
        reject(new Error(`no whole answer within ${formatDuration(config.requestTimeoutMs)}`));
      signal.addEventListener("abort", abort);
      cleanUps.push(
        () => signal.removeEventListener("abort", abort),
        () => outgoing.destroy(),
      );
      if (config.requestTimeoutMs > 0) cleanUps.push(this.runtime.clock.after(config.requestTimeoutMs, timeOut));
      outgoing.on("error", reject).end(request.form?.toString());
    }).finally(() => cleanUps.forEach((cleanUp) => cleanUp()));
  }

  private optionsFor({ url, accept, authorization, form }: Request): RequestOptions {
    const headers = {
      "user-agent": `holdfast/${HOLDFAST_VERSION}`,
      ...(accept && { accept }),
      ...(authorization && { authorization }),
      ...(form && { "content-type": "application/x-www-form-urlencoded" }),
    };
    const options = { method: form ? "POST" : "GET", headers, agent: false };
    if (url.protocol !== "https:") return options;
    const { rootsPath = systemBundlePath(), insecureHosts, tlsLimits } = this.config;
    if (isListed(url, insecureHosts)) return { ...options, ...tlsLimits, rejectUnauthorized: false };
    this.roots ??= rootsPath && readBundle(rootsPath);
    return { ...options, ...tlsLimits, ca: this.roots };
  }
}

/** The body of a reply that had to succeed. `what` names the thing that was asked for. */
export function bodyOf({ status, body }: Reply, what: string): Buffer {
  if (status === 200) return body;
  const remedy = { 401: "Check the login.", 403: "Check the login.", 404: "Check the URL." }[status];
  throw new AgentError("WASM_REFUSED", `the server answered ${status} for ${what}`, { remedy });
}
