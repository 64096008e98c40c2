import { readBootstrapConfig, type BootstrapConfig } from "./areas/bootstrap.ts";
import { readDnsConfig, type DnsConfig } from "./areas/dns.ts";
import { readEnvoyConfig, type EnvoyConfig } from "./areas/envoy.ts";
import { readHealthCheckConfig, type HealthCheckConfig } from "./areas/health-check.ts";
import { readIdentityConfig, type IdentityConfig } from "./areas/identity.ts";
import { readStateConfig, type StateConfig } from "./areas/state.ts";
import { readStatusConfig, type StatusConfig } from "./areas/status.ts";
import { readWasmConfig, type WasmConfig } from "./areas/wasm.ts";
import { readXdsConfig, type XdsConfig } from "./areas/xds.ts";
import type { ConfigContext } from "./context.ts";

/** Everything that `proxy` needs, in a slice for each feature. A feature that is off has none. */
export interface AgentConfig {
  readonly nodeId: string;
  readonly configPath: string;
  readonly bootstrap: BootstrapConfig;
  readonly identity: IdentityConfig;
  readonly xds: XdsConfig;
  readonly wasm: WasmConfig;
  readonly state: StateConfig;
  readonly envoy: EnvoyConfig | undefined;
  readonly dns: DnsConfig | undefined;
  readonly status: StatusConfig | undefined;
  readonly healthCheck: HealthCheckConfig | undefined;
}

/** Check `context.problems` before using the result. */
export function readAgentConfig(context: ConfigContext): AgentConfig {
  return {
    nodeId: context.workload.nodeId,
    configPath: context.proxyConfig.configPath,
    bootstrap: readBootstrapConfig(context),
    identity: readIdentityConfig(context),
    xds: readXdsConfig(context),
    wasm: readWasmConfig(context),
    state: readStateConfig(context),
    envoy: readEnvoyConfig(context),
    dns: readDnsConfig(context),
    status: readStatusConfig(context),
    healthCheck: readHealthCheckConfig(context),
  };
}
