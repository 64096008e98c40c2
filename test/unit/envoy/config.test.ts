import { join } from "node:path";
import { expect, test } from "vitest";
import { readEnvoyConfig } from "../../../src/config/areas/envoy.ts";
import { readArea } from "../../support/read-area.ts";
import { temporaryDirectory, writeFiles } from "../../support/temporary.ts";

const read = (variables, flags = {}) => readArea(readEnvoyConfig, variables, flags);
const valueOf = ({ config }, flag) => config.flags.find((_value, index) => config.flags[index - 1] === flag);

function readOverride(t, content, variables = {}) {
  const directory = temporaryDirectory(t);
  if (content !== undefined) writeFiles(directory, { "override.yaml": content });
  return read({ ISTIO_BOOTSTRAP_OVERRIDE: join(directory, "override.yaml"), ...variables });
}

test("a stock sidecar's Envoy gets pilot-agent's arguments", () => {
  const { config } = read({ ISTIO_CPU_LIMIT: "2" }, { proxyComponentLogLevel: "misc:error" });
  expect(config.flags.join(" ")).toBe(
    "--drain-time-s 45 --drain-strategy immediate --local-address-ip-version v4 --file-flush-interval-msec 1000 " +
      "--disable-hot-restart --allow-unknown-static-fields -l warning --component-log-level misc:error " +
      "--skip-deprecated-logs --concurrency 2",
  );
  expect(config).toMatchObject({ binaryPath: "/usr/local/bin/envoy", drainsInboundOnly: true, userId: undefined });
});

test("ProxyConfig, the variables and the log flags each reach the arguments", () => {
  const variables = {
    INSTANCE_IP: "fd00::5",
    PROXY_CONFIG: "{drainDuration: 1m30s, fileFlushInterval: 250ms, fileFlushMinSizeKb: 8}",
    ENVOY_SKIP_DEPRECATED_LOGS: "false",
    ISTIO_ENVOY_ENABLE_CORE_DUMP: "true",
    COMPLIANCE_POLICY: "fips-140-2",
  };
  const flags = { type: "router", proxyLogLevel: "info,http:debug,a:b:c,error", proxyComponentLogLevel: "misc:error" };
  const { config, warnings } = read(variables, flags);
  expect(config.flags.join(" ")).toMatch(/^--drain-time-s 90 .* v6 --file-flush-interval-msec 250 /);
  expect(config.flags.join(" ")).toMatch(/-kb 8 -l error --component-log-level http:debug --enable-core-dump$/);
  expect(config).toMatchObject({ drainsInboundOnly: false, admin: { host: "::1", port: 15000 } });
  expect(config.variables.GRPC_SSL_CIPHER_SUITES.split(":")).toHaveLength(4);
  expect(warnings).toContain('"a:b:c"');
});

test.for([
  ["10.0.0.1", '{"a":"10.0.0.1:8126","b":"[10.0.0.1]:1"}'],
  ["fd00::1", '{"a":"[fd00::1]:8126","b":"[fd00::1]:1"}'],
])("the override becomes JSON, with the host address %s in it", ([HOST_IP, json], t) => {
  const content = '\uFEFFa: "$(HOST_IP):8126"\r\nb: "[$(HOST_IP)]:1"\r\n';
  expect(valueOf(readOverride(t, content, { HOST_IP }), "--config-yaml")).toBe(json);
});

test.for([
  [undefined, /no such file.*without the override/],
  ["a: [unclosed", /at line \d.*without the override/],
  ["- a list", /expected a mapping/],
  ["# Nothing yet.\n", /^$/],
])("an override of %j is left out without stopping the start", ([content, warning], t) => {
  const result = readOverride(t, content);
  expect(valueOf(result, "--config-yaml")).toBeUndefined();
  expect(result).toMatchObject({ errors: "", warnings: expect.stringMatching(warning) });
});
