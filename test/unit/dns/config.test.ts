import { expect, test, vi } from "vitest";
import { readDnsConfig } from "../../../src/config/areas/dns.ts";
import { DEFAULT_FLAGS } from "../../../src/config/default-flags.ts";
import { loadContext } from "../../../src/config/load.ts";

const POD = { POD_NAME: "web", POD_NAMESPACE: "shop", INSTANCE_IP: "10.0.0.5", ISTIO_META_DNS_CAPTURE: "true" };

function read(variables, type = "sidecar") {
  const context = loadContext({ ...DEFAULT_FLAGS, type }, { ...POD, ...variables }, {});
  const config = readDnsConfig(context);
  return { config, errors: [...context.problems.errors], warnings: [...context.problems.warnings] };
}

test("capture starts the proxy in a sidecar alone, and ENABLE_DNS_SERVER in any proxy", () => {
  expect(read({}).config).toEqual({
    address: { host: "localhost", port: 15053 },
    resolvConfPath: "/etc/resolv.conf",
    namespace: "shop",
    domain: "shop.svc.cluster.local",
    ttlSeconds: 30,
    forwardParallel: false,
    forwardTimeoutMs: 5000,
    cacheBytes: 2 ** 20,
  });
  expect(read({ ISTIO_META_DNS_CAPTURE: "false" }).config).toBeUndefined();
  expect(read({}, "router").config).toBeUndefined();
  expect(read({ ISTIO_META_ENABLE_DNS_SERVER: "true" }, "router").config).toBeDefined();
});

test.for([
  [
    { DNS_FORWARD_PARALLEL: "true", DNS_FORWARD_TIMEOUT: "1.5s" },
    { forwardParallel: true, forwardTimeoutMs: 1500 },
  ],
  [
    { HOLDFAST_DNS_TTL: "0", HOLDFAST_DNS_CACHE_SIZE: "4MiB" },
    { ttlSeconds: 0, cacheBytes: 4 * 2 ** 20 },
  ],
  [{ HOLDFAST_DNS_CACHE: "off" }, { cacheBytes: 0 }],
  [{ DNS_PROXY_ADDR: "[::1]:5300" }, { address: { host: "::1", port: 5300 } }],
  [{ DNS_PROXY_ADDR: ":5300", HOLDFAST_BIND_ADDRESS: "127.0.0.9" }, { address: { host: "127.0.0.9", port: 5300 } }],
])("%j gives %j", ([variables, expected]) => {
  expect(read(variables)).toMatchObject({ config: expected, errors: [] });
});

test.for([
  ["DNS_PROXY_ADDR", "15053"],
  ["DNS_PROXY_ADDR", "dns.test:53"],
  ["HOLDFAST_DNS_TTL", "30s"],
  ["HOLDFAST_DNS_CACHE", "maybe"],
])("%s=%s stops the start", ([name, value]) => {
  expect(read({ [name]: value }).errors).toEqual([expect.stringMatching(`${name}: expected .*found "${value}"`)]);
});

test("port 53 is for root, and any other user gets the default with a warning", (t) => {
  const getuid = vi.spyOn(process, "getuid").mockReturnValue(0);
  t.onTestFinished(() => getuid.mockRestore());
  expect(read({ DNS_PROXY_ADDR: "127.0.0.1:53" }).config.address).toEqual({ host: "127.0.0.1", port: 53 });
  getuid.mockReturnValue(1337);
  expect(read({ DNS_PROXY_ADDR: "127.0.0.1:53" })).toMatchObject({
    config: { address: { host: "localhost", port: 15053 } },
    warnings: expect.arrayContaining([expect.stringContaining("port 53 needs root")]),
  });
});
