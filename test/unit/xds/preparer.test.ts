import { expect, test } from "vitest";
import { afterNextPoll } from "../../../src/base/clock.ts";
import { NDS } from "../../../src/wire/type-urls.ts";
import { Preparer } from "../../../src/xds/preparer.ts";

const [SMALL, LARGE] = [10, 2_000_000];

function startPreparer() {
  const delivered = [];
  const preparer = new Preparer("delta", undefined, { deliver: (_typeUrl, body) => delivered.push(body.length) });
  const send = (size) => {
    const bytes = Buffer.alloc(size);
    preparer.prepare({ typeUrl: NDS, bytes, resources: new Map([["", { version: "", body: bytes }]]) }, () => {});
  };
  return { preparer, send, delivered };
}

test("a large name table waits for a turn of its own, and a later one waits behind it", async () => {
  const { send, delivered } = startPreparer();
  for (const size of [SMALL, LARGE, SMALL]) send(size);
  expect(delivered).toEqual([SMALL]);
  await new Promise(afterNextPoll);
  expect(delivered).toEqual([SMALL, LARGE, SMALL]);
});

test("one that still waits when its stream ends is dropped", async () => {
  const { preparer, send, delivered } = startPreparer();
  send(LARGE);
  preparer.reset();
  await new Promise(afterNextPoll);
  expect(delivered).toEqual([]);
});
