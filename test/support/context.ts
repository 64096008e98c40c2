import { DEFAULT_FLAGS } from "../../src/config/default-flags.ts";
import { loadContext } from "../../src/config/load.ts";
import { temporaryDirectory, writeFiles } from "./temporary.ts";

export const POD_VARIABLES = { POD_NAME: "web-1", POD_NAMESPACE: "shop", INSTANCE_IP: "10.0.0.7" };

/** As kubelet writes labels and annotations. */
export function podFile(entries) {
  return Object.entries(entries)
    .map(([key, value]) => `${key}=${JSON.stringify(value)}`)
    .join("\n");
}

/** In the shape of `os.networkInterfaces()`, from `{ eth0: ["10.0.0.7"] }`. */
export function interfacesOf(addressesByName) {
  const entries = Object.entries(addressesByName).map(([name, addresses]) => {
    return [name, addresses.map((address) => ({ address, internal: name === "lo" }))];
  });
  return Object.fromEntries(entries);
}

/** Loads the configuration of a small Pod. The rest of the test runs in that Pod's directory. */
export function podContext(t, { env = {}, flags = {}, proxyConfig, labels, annotations, files = {}, interfaces } = {}) {
  const directory = temporaryDirectory(t);
  writeFiles(directory, {
    ...(labels && { "etc/istio/pod/labels": podFile(labels) }),
    ...(annotations && { "etc/istio/pod/annotations": podFile(annotations) }),
    ...files,
  });
  const before = process.cwd();
  process.chdir(directory);
  t.onTestFinished(() => process.chdir(before));
  const configText = typeof proxyConfig === "object" ? JSON.stringify(proxyConfig) : proxyConfig;
  const variables = { ...POD_VARIABLES, PROXY_CONFIG: configText, ...env };
  return loadContext({ ...DEFAULT_FLAGS, ...flags }, variables, interfacesOf(interfaces ?? { eth0: ["10.0.0.7"] }));
}

export function errorsOf({ problems }) {
  return [...problems.errors];
}

export function warningsOf({ problems }) {
  return [...problems.warnings];
}
