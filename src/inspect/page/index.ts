// The part of the page that runs in the agent. A short-lived child does all the work, so that the agent never holds
// a config dump, the schema or the page's own files, and a bug in any of them cannot hurt it.

import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import type { IncomingMessage, ServerResponse } from "node:http";
import { join } from "node:path";
import { describeError } from "../../base/errors.ts";

const ROUTE = /^\/holdfast\/(?:data\/(overview|timeline|diff\/\d{1,9}))?$/;
const TIME_LIMIT_MS = 120_000;
/** The children share the sidecar's CPU and memory limits. */
const MOST_RUNNING = 2;
const MOST_WAITING = 8;
const HEAP_LIMIT = "--max-old-space-size=512";
const LONGEST_ERROR = 500;

const COMMON_HEADERS = {
  "cache-control": "no-store",
  "x-content-type-options": "nosniff",
  "referrer-policy": "no-referrer",
  "cross-origin-resource-policy": "same-origin",
};

let running = 0;
const waiting: (() => void)[] = [];

function securityPolicy(nonce: string): string {
  const own = `script-src 'nonce-${nonce}'; style-src 'nonce-${nonce}'; connect-src 'self'; img-src data:`;
  const never = "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";
  return `default-src 'none'; ${own}; ${never}`;
}

function refuse(response: ServerResponse, status: number, reason: string): void {
  response.writeHead(status, { ...COMMON_HEADERS, "content-type": "text/plain; charset=utf-8" }).end(`${reason}\n`);
}

/** Rejects if it cannot start. With no file descriptor left, Node gives a child that has no streams to listen to. */
async function startHelper(args: readonly string[]): Promise<ChildProcessWithoutNullStreams> {
  const command = [HEAP_LIMIT, join(__dirname, "page-helper.cjs"), ...args];
  const child = spawn(process.execPath, command, { timeout: TIME_LIMIT_MS, killSignal: "SIGKILL" });
  await once(child, "spawn");
  return child;
}

/** Resolves when the child has ended. The helper writes nothing to standard output unless it succeeds. */
async function relay(subject: string, request: IncomingMessage, response: ServerResponse): Promise<void> {
  const nonce = randomUUID();
  const encoding = /\bgzip\b/.test(String(request.headers["accept-encoding"])) ? "gzip" : "identity";
  const child = await startHelper([subject, encoding, nonce]).catch((error: unknown) => {
    refuse(response, 503, `The page's helper cannot start: ${describeError(error)}`);
  });
  if (!child) return;
  let reason = "";
  return new Promise((resolve) => {
    child.on("error", (error) => (reason = error.message));
    child.on("close", (code) => {
      const ending = "The page's helper ran out of time or memory. Use holdfast doctor and holdfast history instead.";
      if (!response.headersSent) refuse(response, 502, code === null ? ending : reason.trim());
      else if (code === 0) response.end();
      else response.destroy();
      resolve();
    });
    response.on("close", () => {
      child.stdout.destroy();
      child.kill("SIGKILL");
    });
    child.stderr.on("data", (chunk: Buffer) => (reason = (reason + chunk.toString()).slice(0, LONGEST_ERROR)));
    child.stdout.once("data", () => {
      response.writeHead(200, {
        ...COMMON_HEADERS,
        ...(encoding === "gzip" && { "content-encoding": encoding }),
        "content-type": subject === "html" ? "text/html; charset=utf-8" : "application/json",
        "content-security-policy": securityPolicy(nonce),
      });
    });
    child.stdout.pipe(response, { end: false });
  });
}

/** Serves `/holdfast/`. The caller has checked that the request is local, that it only reads, and its `Host`. */
export async function page(request: IncomingMessage, response: ServerResponse): Promise<void> {
  const path = request.url?.split("?")[0] ?? "";
  if (path === "/holdfast") return void response.writeHead(302, { location: "holdfast/" }).end();
  const [route, data] = ROUTE.exec(path) ?? [];
  if (!route) return refuse(response, 404, "There is no such page. Start at /holdfast/.");
  // Another site that the operator has open could not read the answer, but could keep the sidecar busy making it.
  if (data && /-site$/.test(String(request.headers["sec-fetch-site"]))) {
    return refuse(response, 403, "Only the page at /holdfast/ may ask for this.");
  }
  if (waiting.length >= MOST_WAITING) return refuse(response, 503, "The page is busy. Try again in a moment.");
  if (running < MOST_RUNNING) running++;
  else await new Promise<void>((resolve) => waiting.push(resolve));
  try {
    if (!request.socket.destroyed) await relay(data ?? "html", request, response);
  } finally {
    const next = waiting.shift();
    if (next) next();
    else running--;
  }
}
