import type { IncomingMessage, ServerResponse } from "node:http";
import { formatHostPort, parseHostPort } from "../base/address.ts";
import type { Clock } from "../base/clock.ts";
import type { Logger } from "../base/log.ts";
import type { Runtime } from "../base/runtime.ts";
import type { Header, NetworkProbe } from "../config/areas/probe.ts";
import type { StatusConfig } from "../config/areas/status.ts";
import { describeFailure } from "./probes/describe.ts";
import { probeTcp } from "./probes/dial.ts";
import { KeptConnections, probeHttp } from "./probes/http.ts";
import { callerGone, reply } from "./reply.ts";
import { withinTime } from "./time-limit.ts";

interface Result {
  readonly status: number;
  readonly body: Buffer | string;
}

const PASSED: Result = { status: 200, body: "" };

/** kubelet already sends the probe's own headers. Only its Host names our port, where the app expects its own. */
function headersForApp({ rawHeaders }: IncomingMessage, statusPort: number, appPort: number): Header[] {
  const headers: Header[] = [];
  for (let index = 0; index < rawHeaders.length; index += 2) {
    const [name = "", value = ""] = rawHeaders.slice(index, index + 2);
    const host = name.toLowerCase() === "host" ? parseHostPort(value) : undefined;
    headers.push([name, host?.port === statusPort ? formatHostPort({ host: host.host, port: appPort }) : value]);
  }
  return headers;
}

/** Runs the app's probes and lifecycle hooks for kubelet, which has no certificate to get through Envoy with. */
export class AppProbes {
  private readonly config: StatusConfig;
  private readonly clock: Clock;
  private readonly log: Logger;
  private readonly kept: KeptConnections | undefined;
  /** By route, so that a lasting failure is logged once. */
  private readonly lastFailures = new Map<string, string>();

  constructor(config: StatusConfig, { clock, logging }: Runtime) {
    this.config = config;
    this.clock = clock;
    this.log = logging("probes");
    this.kept = config.appProbes.keepAlive ? new KeptConnections() : undefined;
  }

  async serve(request: IncomingMessage, response: ServerResponse, route: string): Promise<void> {
    const entry = this.config.appProbes.probes.get(route);
    if (!entry) return reply(response, 400, `ISTIO_KUBE_APP_PROBERS has no probe for ${route}\n`);
    const run = (signal: AbortSignal): Promise<Result> => this.run(entry.probe, request, signal);
    try {
      const { status, body } = await withinTime(this.clock, entry.timeoutMs, callerGone(response), run);
      if (this.lastFailures.delete(route)) this.log.info(`${route}: the app answers again`);
      reply(response, status, body);
    } catch (error) {
      const failure = describeFailure(entry.probe, error);
      if (this.lastFailures.get(route) !== failure) this.log.error(`${route}: ${failure}`);
      this.lastFailures.set(route, failure);
      reply(response, 500, `${failure}\n`);
    }
  }

  close(): void {
    this.kept?.close();
  }

  private async run(probe: NetworkProbe, request: IncomingMessage, signal: AbortSignal): Promise<Result> {
    if (probe.kind === "http") {
      const headers = headersForApp(request, this.config.port, probe.port);
      const options = { headers, offersHttp2: this.config.appProbes.http2, kept: this.kept };
      const result = await probeHttp(probe, options, signal);
      if (result.status < 200) throw new Error(`it answered with status ${result.status}`);
      // kubelet counts a redirect that it does not follow as a pass, and must not follow this one from our address.
      return result.status >= 300 && result.status < 400 ? PASSED : result;
    }
    if (probe.kind === "tcp") await probeTcp(probe, signal);
    else await (await import("./probes/grpc.ts")).probeGrpc(probe, request.headers["user-agent"], signal);
    return PASSED;
  }
}
