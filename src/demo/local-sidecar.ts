import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { setTimeout as pause } from "node:timers/promises";
import { Child, isProcessAlive } from "./child.ts";
import { claimPort } from "./ports.ts";

export interface SidecarPorts {
  readonly admin: number;
  readonly status: number;
  readonly envoyStatus: number;
  readonly envoyPrometheus: number;
  readonly dns: number;
}

export interface LocalSidecarOptions {
  /** The command that runs the agent, before `proxy`. */
  readonly agent: readonly string[];
  readonly envoy: string;
  /** Plays the root of the container's file system. */
  readonly directory: string;
  /** The Pod's name, service account and `app` label. */
  readonly name: string;
  /** A loopback address. */
  readonly ip: string;
  readonly controlPlane: { readonly address: string; readonly root: string; readonly token: string };
  /** After `proxy`. */
  readonly args?: readonly string[];
  /** Over the usual ones. `undefined` unsets one. */
  readonly env?: Readonly<Record<string, string | undefined>>;
  readonly proxyConfig?: Readonly<Record<string, unknown>>;
  /** Over the usual ones, by path below the directory. `undefined` leaves one out. */
  readonly files?: Readonly<Record<string, string | undefined>>;
}

export async function claimSidecarPorts(): Promise<SidecarPorts> {
  return {
    admin: await claimPort(),
    status: await claimPort(),
    envoyStatus: await claimPort(),
    envoyPrometheus: await claimPort(),
    dns: await claimPort(),
  };
}

function podFiles({ name, controlPlane, files }: LocalSidecarOptions): Record<string, string | undefined> {
  return {
    "var/run/secrets/istio/root-cert.pem": controlPlane.root,
    "var/run/secrets/tokens/istio-token": controlPlane.token,
    "etc/istio/pod/labels": `app="${name}"\nsecurity.istio.io/tlsMode="istio"\n`,
    // No nameserver, so that nothing here asks the host's resolver.
    "etc/resolv.conf": "search default.svc.cluster.local svc.cluster.local cluster.local\n",
    ...files,
  };
}

function podVariables(options: LocalSidecarOptions, ports: SidecarPorts): Record<string, string | undefined> {
  const proxyConfig = {
    discoveryAddress: options.controlPlane.address,
    binaryPath: options.envoy,
    proxyAdminPort: ports.admin,
    statusPort: ports.status,
    concurrency: 1,
    terminationDrainDuration: "1s",
    ...options.proxyConfig,
  };
  return {
    PATH: process.env.PATH,
    POD_NAME: options.name,
    POD_NAMESPACE: "default",
    SERVICE_ACCOUNT: options.name,
    INSTANCE_IP: options.ip,
    PROXY_CONFIG: JSON.stringify(proxyConfig),
    ISTIOD_SAN: "istiod.istio-system.svc",
    CLOUD_PLATFORM: "none",
    ISTIO_META_CLUSTER_ID: "Kubernetes",
    ISTIO_META_INTERCEPTION_MODE: "NONE",
    ISTIO_META_DNS_CAPTURE: "true",
    DNS_PROXY_ADDR: `127.0.0.1:${ports.dns}`,
    ENVOY_STATUS_PORT: String(ports.envoyStatus),
    ENVOY_PROMETHEUS_PORT: String(ports.envoyPrometheus),
    HOLDFAST_BIND_ADDRESS: "127.0.0.1",
    HOLDFAST_RESOLV_CONF: join(options.directory, "etc/resolv.conf"),
    // A Pod mounts the key directory in memory. Here it is on disk, and is deleted afterwards.
    HOLDFAST_SAVE_KEYS: "always",
    ...options.env,
  };
}

/** A sidecar container without the container: its own directory and ports, on loopback, with no traffic capture. */
export class LocalSidecar {
  readonly directory: string;
  readonly ports: SidecarPorts;
  /** Changes apply at the next start. */
  readonly env: Record<string, string | undefined>;
  private readonly command: readonly string[];
  private current: Child | undefined;

  constructor(options: LocalSidecarOptions, ports: SidecarPorts) {
    this.directory = options.directory;
    this.ports = ports;
    this.env = podVariables(options, ports);
    this.command = [...options.agent, "proxy", ...(options.args ?? ["sidecar"])];
    for (const [path, content] of Object.entries(podFiles(options))) {
      if (content === undefined) continue;
      mkdirSync(dirname(join(this.directory, path)), { recursive: true });
      writeFileSync(join(this.directory, path), content, { mode: 0o600 });
    }
  }

  /** The agent's latest run. */
  get agent(): Child {
    if (!this.current) throw new Error("the sidecar has not been started");
    return this.current;
  }

  start(): void {
    const logFile = join(this.directory, "sidecar.log");
    this.current = new Child({ command: this.command, directory: this.directory, env: this.env, logFile });
  }

  envoyPid(): number | undefined {
    return this.current?.children().find(({ name }) => name.startsWith("envoy"))?.pid;
  }

  /** Ends the agent, and waits until its Envoy has gone too. The directory stays, as a Pod's volumes do. */
  async stop(signal: NodeJS.Signals = "SIGKILL"): Promise<number | string | undefined> {
    const envoy = this.envoyPid();
    const exit = await this.current?.kill(signal);
    const deadlineMs = Date.now() + 20_000;
    while (envoy !== undefined && isProcessAlive(envoy)) {
      if (Date.now() > deadlineMs) throw new Error(`Envoy (process ${envoy}) outlived its agent`);
      await pause(10);
    }
    return exit;
  }
}
