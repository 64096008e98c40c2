import { once } from "node:events";
import { createServer, type RequestListener } from "node:http";
import { formatHostPort } from "../base/address.ts";
import { AgentError, describeError, errorCode } from "../base/errors.ts";
import type { Logger } from "../base/log.ts";
import type { Runtime } from "../base/runtime.ts";
import { Scope, type Service } from "../base/scope.ts";
import type { StatusConfig } from "../config/areas/status.ts";
import { reply } from "./reply.ts";
import { Routes, type StatusLinks } from "./routes.ts";

/**
 * Longer than the hour for which Envoy keeps an idle connection to us. Were we the first to close it, a probe that
 * Envoy was just then relaying would fail.
 */
const IDLE_CONNECTION_MS = 65 * 60_000;

function explainListenError(host: string | undefined, port: number, cause: unknown): AgentError {
  const address = formatHostPort({ host: host ?? "", port });
  const remedy =
    errorCode(cause) === "EADDRNOTAVAIL"
      ? "Set HOLDFAST_BIND_ADDRESS to an address of this host."
      : "Stop the process that holds the port, or set another statusPort in PROXY_CONFIG.";
  const message = `the status server cannot listen on ${address}: ${describeError(cause)}`;
  return new AgentError("STATUS_PORT_UNUSABLE", message, { remedy, cause });
}

async function listen(host: string | undefined, port: number, serve: RequestListener, log: Logger): Promise<Service> {
  const server = createServer({ keepAliveTimeout: IDLE_CONNECTION_MS, requireHostHeader: false }, serve);
  try {
    await once(server.listen({ host, port }), "listening");
  } catch (cause) {
    throw explainListenError(host, port, cause);
  }
  server.on("error", (error) => log.warn(`the status server could not accept a connection: ${error.message}`));
  return {
    async stop() {
      const closed = once(server.close(), "close");
      server.closeAllConnections();
      await closed;
    },
  };
}

/** Stop it after Envoy: kubelet's probes and hooks, and scrapes, go on for the whole drain. */
export async function startStatusServer(config: StatusConfig, links: StatusLinks, runtime: Runtime): Promise<Service> {
  const log = runtime.logging("default");
  const scope = new Scope(log);
  const routes = scope.adopt(new Routes(config, links, runtime));
  const serve: RequestListener = (request, response) => {
    routes.serve(request, response).catch((error: unknown) => {
      log.error(`serving ${request.url}: ${describeError(error)}`);
      if (response.headersSent) response.destroy();
      else reply(response, 500, "The agent failed to answer; its log says why\n");
    });
  };
  try {
    for (const host of config.hosts) scope.adopt(await listen(host, config.port, serve, log));
  } catch (error) {
    await scope.stop();
    throw error;
  }
  return scope;
}
