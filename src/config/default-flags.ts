import type { ProxyFlags } from "./context.ts";

/** What `proxy` runs with when it is given no arguments. */
export const DEFAULT_FLAGS: ProxyFlags = {
  type: "sidecar",
  domain: "",
  meshConfig: "./etc/istio/config/mesh",
  proxyLogLevel: "warning",
  proxyComponentLogLevel: "",
  outlierLogPath: "",
  concurrency: 0,
  templateFile: "",
  serviceCluster: "istio-proxy",
  stsPort: 0,
  logAsJson: false,
};
