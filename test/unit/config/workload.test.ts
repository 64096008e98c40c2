import { expect, test } from "vitest";
import { errorsOf, podContext, warningsOf } from "../../support/context.ts";

test("the node id has four parts, and the domain follows the namespace", (t) => {
  expect(podContext(t).workload.nodeId).toBe("sidecar~10.0.0.7~web-1.shop~shop.svc.cluster.local");
  const flags = { type: "router", domain: "shop.svc.example" };
  expect(podContext(t, { flags }).workload.nodeId).toBe("router~10.0.0.7~web-1.shop~shop.svc.example");
});

test.for([
  [{ flags: { type: "sidcar" } }, /invalid node type.*Did you mean "sidecar"\?.*type~IP~pod.namespace~domain/],
  [{ flags: { type: "ztunnel" } }, /invalid node type.*does not run Envoy/],
  [{ env: { POD_NAME: "a~b" } }, /^variable POD_NAME: missing parts.*type~IP~pod.namespace~domain/],
  [{ env: { COMPLIANCE_POLICY: "fips" } }, /expected fips-140-2, fips-140-3 or pqc/],
  [{ env: { HOLDFAST_BIND_ADDRESS: "localhost" } }, /expected an IP address/],
])("%j stops the start", ([pod, expected], t) => {
  expect(errorsOf(podContext(t, pod))).toEqual([expect.stringMatching(expected)]);
});

test("INSTANCE_IP leads, and loopback, link-local and excluded addresses are left out", (t) => {
  const { workload } = podContext(t, {
    env: { INSTANCE_IP: "FD00:0::7" },
    annotations: { "traffic.sidecar.istio.io/excludeInterfaces": "net1, net2" },
    interfaces: {
      lo: ["127.0.0.1", "::6"],
      eth0: ["10.0.0.7", "169.254.1.1", "fe80::1", "fd00::7"],
      net2: ["192.168.0.1"],
      "net2:1": ["192.168.0.2"],
    },
  });
  expect(workload).toMatchObject({ ips: ["fd00::7", "10.0.0.7"], ipv6Only: false });
});

test("a host with no address falls back to loopback, and a bad INSTANCE_IP warns", (t) => {
  const context = podContext(t, { env: { INSTANCE_IP: "$(POD_IP)" }, interfaces: {} });
  expect(context.workload.ips).toEqual(["127.0.0.1", "::1"]);
  expect(warningsOf(context)).toEqual([expect.stringMatching(/^variable INSTANCE_IP: expected an IP address/)]);
});

test("cloud settings warn, and what the stock Pod sets does not", (t) => {
  const stock = { GOMEMLIMIT: "1073741824", GOMAXPROCS: "2", CLOUD_PLATFORM: "none" };
  expect(warningsOf(podContext(t, { env: stock }))).toEqual([]);
  const warnings = warningsOf(podContext(t, { env: { CLOUD_PLATFORM: "aws", GCP_ZONE: "a", GODEBUG: "fips140=on" } }));
  expect(warnings.map((warning) => warning.split(":")[0])).toEqual([
    "variable CLOUD_PLATFORM",
    "variable GCP_ZONE",
    "variable GODEBUG",
  ]);
});
