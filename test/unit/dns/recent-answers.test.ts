import { expect, test } from "vitest";
import { MAX_RECENT_ANSWERS, RecentAnswers } from "../../../src/dns/mesh/recent-answers.ts";
import { addressesIn, encodeQuery } from "../../support/dns.ts";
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
