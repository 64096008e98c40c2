import { InvalidArgumentError, type Command } from "commander";
import { callHttp } from "../admin/http-client.ts";
import { formatHostPort } from "../base/address.ts";
import { sleep, systemClock } from "../base/clock.ts";
import { formatDuration } from "../base/duration.ts";
import { AgentError, describeError } from "../base/errors.ts";
import { newCommand, runner } from "./support/command.ts";
import { sidecarPort } from "./support/local-port.ts";
import { addLogOptions, loggingOf } from "./support/log-flags.ts";

interface WaitFlags {
  readonly timeoutSeconds: number;
  readonly requestTimeoutMillis: number;
  readonly periodMillis: number;
  readonly url?: URL;
}

const ENVOY_STATUS_PORT = 15021;

function parseCount(text: string): number {
  if (!/^\d{1,9}$/.test(text)) throw new InvalidArgumentError("Expected a whole number, 0 or more.");
  return Number(text);
}

function parseUrl(text: string): URL {
  if (URL.canParse(text) && new URL(text).protocol === "http:") return new URL(text);
  throw new InvalidArgumentError("Expected an http URL, such as http://localhost:15020/healthz/ready.");
}

/** Why the sidecar is not ready, or `undefined` if it is. */
async function whyNotReady(url: URL, timeoutMs: number): Promise<string | undefined> {
  const target = { host: url.hostname.replace(/^\[|\]$/g, ""), port: Number(url.port || 80) };
  try {
    const { status, body } = await callHttp(target, { path: url.pathname + url.search, timeoutMs });
    const blockers = body.toString("utf8", 0, 1000).trim().replaceAll("\n", "; ");
    return status === 200 ? undefined : `status ${status}${blockers && `: ${blockers}`}`;
  } catch (error) {
    return describeError(error);
  }
}

async function wait(flags: WaitFlags, invoked: Command): Promise<void> {
  const log = loggingOf(invoked)("default");
  const url = flags.url ?? new URL(`http://${formatHostPort(sidecarPort(ENVOY_STATUS_PORT))}/healthz/ready`);
  const limit = formatDuration(flags.timeoutSeconds * 1000);
  const deadlineMs = systemClock.monotonicMs() + flags.timeoutSeconds * 1000;
  const leftMs = (): number => deadlineMs - systemClock.monotonicMs();
  log.info(`waiting up to ${limit} for ${url.href}`);
  for (;;) {
    const reason = await whyNotReady(url, flags.requestTimeoutMillis || Math.max(leftMs(), 1000));
    if (reason === undefined) return log.info("Envoy is ready!");
    if (leftMs() <= 0) {
      throw new AgentError("NOT_READY", `timeout waiting for Envoy proxy to become ready, after ${limit}: ${reason}`, {
        remedy: 'Run "holdfast status" in this container to see what the sidecar is waiting for.',
      });
    }
    log.debug(`not ready yet: ${reason}`);
    await sleep(systemClock, Math.min(flags.periodMillis, leftMs()));
  }
}

export function command(): Command {
  const waiting = newCommand("wait")
    .option("--timeoutSeconds <seconds>", "how long to wait in all", parseCount, 60)
    .option("--requestTimeoutMillis <ms>", "how long to wait for each answer", parseCount, 500)
    .option("--periodMillis <ms>", "the pause between attempts", parseCount, 500)
    .option(
      "--url <url>",
      `what must answer 200 (default: http://localhost:${ENVOY_STATUS_PORT}/healthz/ready)`,
      parseUrl,
    );
  return addLogOptions(waiting).action(wait);
}

export const run = runner(command);
