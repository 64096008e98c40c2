import dnsPacket from "dns-packet";
import { expect, test } from "vitest";
import { MAX_QUESTIONS_IN_FLIGHT, MAX_WAITING_QUERIES } from "../../../src/dns/forward/upstream.ts";
import { addressesIn, encodeQuery, RCODES, withAddresses } from "../../support/dns.ts";
import { simulate } from "./simulation.ts";

const silent = () => undefined;
const failing = () => ({ flags: RCODES.SERVFAIL });
const answering =
  (address, afterMs = 1) =>
  (query) => ({ ...withAddresses(query, [address]), afterMs });
const good = answering("192.0.2.7");
const decodeFirst = ([{ bytes }]) => dnsPacket.decode(bytes);

test("a silent resolver of two costs one short wait, and after that nothing", () => {
  const proxy = simulate({ resolvers: [silent, good] });
  expect(proxy.ask("first.test")).toMatchObject({ tookMs: 201, answers: [{ data: "192.0.2.7" }] });
  for (let index = 0; index < 20; index++) {
    expect(proxy.ask(`next${index}.test`).tookMs).toBe(1);
    proxy.clock.advance(1000);
  }
  expect(proxy.health()).toEqual([false, true]);
  expect(proxy.logLines).toEqual([expect.stringMatching(/warn.*resolver resolver:0 failed 3 queries in a row/)]);
});

test("a resolver that recovers gets its place back, without any client having waited for it", () => {
  const resolvers = [silent, answering("192.0.2.2")];
  const proxy = simulate({ resolvers, cacheBytes: 0 });
  proxy.ask("outside.test");
  proxy.ask("outside.test");
  proxy.clock.advance(5000);
  resolvers[0] = answering("192.0.2.1");
  expect(addressesIn(proxy.ask("outside.test"))).toEqual(["192.0.2.2"]);
  expect(addressesIn(proxy.ask("outside.test"))).toEqual(["192.0.2.1"]);
  expect(proxy.logLines.at(-1)).toContain("resolver resolver:0 answers again");
});

test("a lost packet to the only resolver is sent again", () => {
  let count = 0;
  const proxy = simulate({ resolvers: [(query) => (count++ === 0 ? undefined : good(query))] });
  expect(proxy.ask("outside.test")).toMatchObject({ tookMs: 201, rcode: "NOERROR" });
  expect(proxy.open.size).toBe(0);
});

test("a slow reply to the first attempt still counts after the retries have begun", () => {
  const proxy = simulate({ resolvers: [answering("192.0.2.7", 3500)] });
  expect(proxy.ask("outside.test")).toMatchObject({ tookMs: 3500, rcode: "NOERROR" });
  expect(proxy.sent.map(({ atMs }) => atMs)).toEqual([0, 200, 600, 1400, 3000]);
});

test("one slow name does not count against a resolver that is answering others", () => {
  const proxy = simulate({
    resolvers: [(query) => (query.questions[0].name === "slow.test" ? undefined : good(query))],
  });
  proxy.submit(encodeQuery("slow.test"));
  for (let index = 0; index < 40; index++) {
    proxy.ask(`quick${index}.test`);
    proxy.clock.advance(100);
  }
  expect(proxy.logLines).toEqual([]);
});

test("a burst of slow lookups counts once against a resolver, and does not lose it to one that refuses", () => {
  const proxy = simulate({ resolvers: [answering("192.0.2.7", 300), () => ({ flags: RCODES.REFUSED })] });
  const waiting = ["a.test", "b.test", "c.test", "d.test"].map((name) => proxy.submit(encodeQuery(name)));
  proxy.clock.advance(300);
  expect(waiting.map((responses) => decodeFirst(responses).rcode)).toEqual(Array(4).fill("NOERROR"));
  expect(proxy.logLines.join("")).not.toContain("resolver:0");
});

test("when all are silent, SERVFAIL comes at DNS_FORWARD_TIMEOUT and no socket is left open", () => {
  const proxy = simulate({ resolvers: [silent, silent], timeoutMs: 700 });
  expect(proxy.ask("outside.test", { edns: true })).toMatchObject({
    tookMs: 700,
    rcode: "SERVFAIL",
    flag_ra: true,
    questions: [{ name: "outside.test" }],
    additionals: [{ type: "OPT" }],
  });
  expect([proxy.open.size, proxy.counts.upstreamFailures]).toEqual([0, 1]);
});

test.for([
  ["SERVFAIL", failing],
  ["REFUSED", () => ({ flags: RCODES.REFUSED })],
  ["a bare REFUSED header", () => ({ flags: RCODES.REFUSED, questions: [], additionals: [] })],
  ["a socket error", () => "ECONNREFUSED"],
])("after %s the next resolver is asked at once", ([, bad]) => {
  expect(simulate({ resolvers: [bad, good] }).ask("outside.test")).toMatchObject({ tookMs: 2, rcode: "NOERROR" });
});

test("if every resolver refuses, the client hears so at once, and NXDOMAIN is taken from the first", () => {
  const refusing = simulate({ resolvers: [() => ({ flags: RCODES.REFUSED }), () => "ECONNREFUSED"] });
  expect(refusing.ask("outside.test")).toMatchObject({ tookMs: 2, rcode: "REFUSED" });
  const denying = simulate({ resolvers: [() => ({ flags: RCODES.NXDOMAIN }), good] });
  expect(denying.ask("outside.test").rcode).toBe("NXDOMAIN");
  expect(denying.sent).toHaveLength(1);
});

test("a SERVFAIL is not held back for the sake of a resolver that is known to be silent", () => {
  const proxy = simulate({ resolvers: [silent, failing] });
  proxy.ask("broken.test");
  for (let count = 0; count < 5; count++)
    expect(proxy.ask("broken.test")).toMatchObject({ tookMs: 1, rcode: "SERVFAIL" });
});

test("DNS_FORWARD_PARALLEL asks all at once, takes the first true answer, and still notices a silent one", () => {
  const proxy = simulate({
    resolvers: [silent, failing, answering("192.0.2.3", 50), answering("192.0.2.4", 20)],
    parallel: true,
  });
  for (const name of ["a.test", "b.test", "c.test"]) {
    expect(proxy.ask(name)).toMatchObject({ tookMs: 20, answers: [{ data: "192.0.2.4" }] });
    proxy.clock.advance(200);
  }
  expect([proxy.sent.length, proxy.open.size]).toEqual([12, 0]);
  expect(proxy.health()).toEqual([false, false, true, true]);
});

test("if TCP fails after a truncated reply, the client gets the truncated one, which is not cached", () => {
  const truncating = (query) =>
    query.transport === "tcp" ? "ECONNREFUSED" : { ...good(query), flags: dnsPacket.TRUNCATED_RESPONSE };
  const proxy = simulate({ resolvers: [truncating] });
  expect(proxy.ask("big.test")).toMatchObject({ tookMs: 2, flag_tc: true, answers: [{ data: "192.0.2.7" }] });
  expect(proxy.cache.usedBytes).toBe(0);
});

test("additional records that do not fit are dropped without TC", () => {
  const glue = Array.from({ length: 40 }, (_, index) => ({ name: "ns.test", type: "A", data: `10.0.0.${index}` }));
  const proxy = simulate({ resolvers: [(query) => ({ ...good(query), additionals: glue })] });
  expect(proxy.ask("outside.test")).toMatchObject({ flag_tc: false, answers: { length: 1 }, additionals: [] });
  expect(proxy.ask("outside.test", { tcp: true }).additionals).toHaveLength(40);
});

test("equal questions in flight share one query, and each client gets its own id and spelling back", () => {
  const proxy = simulate({ resolvers: [answering("192.0.2.7", 50)], cacheBytes: 0 });
  const spellings = ["outside.test", "OUTSIDE.test", "Outside.Test"];
  const waiting = spellings.map((name, id) => proxy.submit(encodeQuery(name, { id })));
  proxy.clock.advance(50);
  expect(proxy.sent).toHaveLength(1);
  expect(waiting.map(decodeFirst)).toMatchObject(
    spellings.map((name, id) => ({ id, questions: [{ name }], answers: [{ data: "192.0.2.7" }] })),
  );
});

test("a client's cookie stays with us, but a client subnet goes upstream and its answer is never shared", () => {
  const proxy = simulate({ resolvers: [good] });
  const cookie = { options: [{ code: 10, data: Buffer.alloc(8, 1) }] };
  expect(proxy.ask("a.test", { edns: cookie }).additionals).toMatchObject([{ type: "OPT", options: [] }]);
  expect(proxy.sent[0].additionals).toMatchObject([{ type: "OPT", options: [] }]);

  const subnet = { options: [{ code: 8, ip: "198.51.100.0", sourcePrefixLength: 24 }] };
  const echoed = [{ type: "OPT", options: [{ code: 8, ip: "198.51.100.0" }] }];
  expect(proxy.ask("a.test", { edns: subnet }).additionals).toMatchObject(echoed);
  proxy.ask("a.test", { edns: subnet });
  expect(proxy.sent.slice(1)).toMatchObject([{ additionals: echoed }, { additionals: echoed }]);
});

test("a resolver that does not know EDNS is passed on as such, so that the client can fall back", () => {
  const old = (query) => (query.additionals.length > 0 ? { flags: RCODES.FORMERR, additionals: [] } : good(query));
  const proxy = simulate({ resolvers: [old] });
  expect(proxy.ask("outside.test", { edns: true })).toMatchObject({ rcode: "FORMERR", additionals: [] });
  expect(addressesIn(proxy.ask("outside.test"))).toEqual(["192.0.2.7"]);
});

test.for([
  ["distinct questions", MAX_QUESTIONS_IN_FLIGHT, (index) => `host${index}.test`],
  ["waiting queries", MAX_WAITING_QUERIES, () => "same.test"],
])("past the limit on %s, a query is refused at once, until there is room again", ([, limit, nameOf]) => {
  const proxy = simulate({ resolvers: [answering("192.0.2.7", 100)], cacheBytes: 0 });
  const waiting = Array.from({ length: limit }, (_, index) => proxy.submit(encodeQuery(nameOf(index))));
  expect(proxy.ask(nameOf(limit))).toMatchObject({ tookMs: 0, rcode: "REFUSED" });
  proxy.clock.advance(100);
  expect(waiting.map((responses) => decodeFirst(responses).rcode)).toEqual(Array(limit).fill("NOERROR"));
  expect(proxy.ask(nameOf(limit)).rcode).toBe("NOERROR");
  expect(proxy.counts.refusedQueries).toBe(1);
});
