import { expect, test } from "vitest";
import { NDS } from "../../src/wire/type-urls.ts";
import { addressesIn, ask, RCODES, startResolver, withAddresses } from "../support/dns.ts";
import { call } from "../support/http.ts";
import { untilRejected, untilSaved } from "../support/mesh.ts";
import { nameTable } from "../support/resources.ts";
import { startControlPlane } from "../support/scripted-control-plane.ts";
import { createSidecar } from "../support/sidecar.ts";
import { until } from "../support/until.ts";

test("DNS works before the first table, through a bad table, and with the control plane and resolver both down", async (t) => {
  const resolver = await startResolver(t, (query) => withAddresses(query, ["192.0.2.7"], 2));
  const controlPlane = await startControlPlane(t);
  controlPlane.put(nameTable({ "reviews.test": ["240.0.0.1"] }));
  await controlPlane.goDown();
  const sidecar = await createSidecar(t, {
    controlPlane,
    env: { HOLDFAST_DNS_TTL: "7" },
    files: { "etc/resolv.conf": `nameserver ${resolver.address}\nsearch default.svc.cluster.local\n` },
  });
  const proxy = { port: sidecar.ports.dns };
  const answers = async (name) => (await ask(proxy, name)).answers;

  sidecar.start();
  await sidecar.untilStatus({ ready: false, dns: { table: "none" } });
  expect(await answers("reviews.test")).toMatchObject([{ data: "192.0.2.7", ttl: 1 }]);
  expect(await call(sidecar.ports.status, "/debug/ndsz")).toMatchObject({ status: 404 });

  await controlPlane.comeBack();
  await sidecar.untilReady();
  expect(await answers("reviews.test")).toMatchObject([{ data: "240.0.0.1", ttl: 7 }]);
  const { table } = JSON.parse((await call(sidecar.ports.status, "/debug/ndsz")).body);
  expect(table["reviews.test"]).toEqual({ ips: ["240.0.0.1"], registry: "External" });

  await untilSaved(sidecar, () => controlPlane.put(nameTable({ "reviews.test": ["240.0.0.2"] })));
  controlPlane.put({ type: NDS, name: "", body: Buffer.from([0x0a, 0x7f]) });
  await untilRejected(controlPlane, "NDS", "the name table cannot be decoded");
  expect(addressesIn(await ask(proxy, "reviews.test"))).toEqual(["240.0.0.2"]);

  await controlPlane.goDown();
  await sidecar.restart();
  await sidecar.untilStatus({ dns: { table: "saved", names: 1 } });
  expect(addressesIn(await ask(proxy, "reviews.test.default.svc.cluster.local", { tcp: true }))).toEqual(["240.0.0.2"]);

  expect(await answers("outside.test")).toMatchObject([{ data: "192.0.2.7", ttl: 2 }]);
  resolver.behave = () => ({ flags: RCODES.SERVFAIL });
  await until(async () => expect(await answers("outside.test")).toMatchObject([{ data: "192.0.2.7", ttl: 30 }]));
  for (const name of ["a.test", "b.test"]) expect((await ask(proxy, name)).rcode).toBe("SERVFAIL");
  expect(await sidecar.metric("holdfast_dns_stale_answers_total")).toBe(1);
  expect(await sidecar.metric(`holdfast_dns_resolver_up{resolver="${resolver.address}"}`)).toBe(0);
});
