import { expect, test } from "vitest";
import { MAX_RECENT_ANSWERS, RecentAnswers } from "../../../src/dns/mesh/recent-answers.ts";
import { addressesIn, encodeQuery, withAddresses } from "../../support/dns.ts";
import { encodeTable, external } from "./harness.ts";
import { simulate } from "./simulation.ts";

const tableWith = (address) => encodeTable(external("app.test", [address]));

test("a repeated question is answered under its own id and spelling, and counted", () => {
  const { ask, counts } = simulate({ table: tableWith("192.0.2.1") });
  const first = ask("app.test", { id: 1 });
  const repeat = ask("app.test", { id: 0xfffe });
  expect([first.id, repeat.id]).toEqual([1, 0xfffe]);
  expect(repeat.answers).toEqual(first.answers);
  expect(ask("APP.test").questions[0].name).toBe("APP.test");
  expect(counts.requests).toBe(3);
});

test("a new table changes the answer to a repeated question at once", () => {
  const { ask, loader } = simulate({ table: tableWith("192.0.2.1") });
  expect(addressesIn(ask("app.test"))).toEqual(["192.0.2.1"]);
  loader.load(tableWith("192.0.2.2"), "live");
  expect(addressesIn(ask("app.test"))).toEqual(["192.0.2.2"]);
});

test("an answer is not given under another search domain", () => {
  const recent = new RecentAnswers();
  const [query, other] = [encodeQuery("app.test"), encodeQuery("other.test")];
  recent.add(query, ".old", query);
  expect(recent.find(query, ".old")).toEqual(query);
  expect(recent.find(query, ".new")).toBeUndefined();
  recent.add(other, ".new", other);
  expect(recent.find(query, ".new")).toBeUndefined();
});

test("ever new questions, as under a wildcard, do not pile up", () => {
  const recent = new RecentAnswers();
  const queries = Array.from({ length: MAX_RECENT_ANSWERS + 1 }, (_, index) => encodeQuery(`h${index}.wild.test`));
  for (const query of queries) recent.add(query, "", query);
  expect(queries.filter((query) => recent.find(query, ""))).toEqual(queries.slice(-1));
});

const forwarding = (addresses) => simulate({ resolvers: [(query) => withAddresses(query, addresses, 3)] });

test("a repeated outside question counts as a cache hit, and its TTL still counts down to a new lookup", () => {
  const { ask, clock, counts, sent } = forwarding(["192.0.2.7"]);
  ask("outside.test");
  const ttls = [0, 999, 1, 999, 1, 999, 1].map((ms) => (clock.advance(ms), ask("outside.test").answers[0].ttl));
  expect(ttls).toEqual([3, 3, 2, 2, 1, 1, 3]);
  expect([counts.cacheHits, sent.length]).toEqual([6, 2]);
});

test("a new table claims an outside name that was being repeated, at once", () => {
  const { ask, loader } = forwarding(["192.0.2.7"]);
  for (let asked = 0; asked < 3; asked++) ask("app.test");
  loader.load(tableWith("192.0.2.2"), "live");
  expect(addressesIn(ask("app.test"))).toEqual(["192.0.2.2"]);
});

test("an answer that was cut for UDP is whole when the same bytes come over TCP", () => {
  const answers = [{ name: "long.test", type: "TXT", ttl: 30, data: ["a".repeat(255), "b".repeat(255)] }];
  const { askRaw } = simulate({ resolvers: [() => ({ answers })] });
  const query = encodeQuery("long.test", { type: "TXT" });
  const counts = ["tcp", "udp", "tcp", "udp"].map((transport) => askRaw(query, transport).answers.length);
  expect(counts).toEqual([1, 0, 1, 0]);
});
