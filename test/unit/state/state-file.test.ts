import { createHash, randomBytes } from "node:crypto";
import { expect, test } from "vitest";
import { decodeStateFile, encodeStateFile } from "../../../src/state/state-file.ts";
import { WriteScheduler } from "../../../src/state/write-scheduler.ts";
import { ManualClock } from "../../support/runtime.ts";

const FORMAT = { kind: "example", version: 1 };

test("a large payload has the checksum of its whole, and other work runs while it is hashed", async () => {
  const pieces = [randomBytes(10), randomBytes(5_000_000), randomBytes(2_000_000)];
  let otherWorkRan = false;
  setImmediate(() => (otherWorkRan = true));
  const file = await encodeStateFile(FORMAT, pieces);
  expect(otherWorkRan).toBe(true);
  const checksum = createHash("sha256").update(Buffer.concat(pieces)).digest("hex");
  expect(String(file[0])).toBe(`holdfast example 1 ${checksum}\n`);
  expect((await decodeStateFile(FORMAT, Buffer.concat(file))).outcome).toBe("read");
});

test.for([
  ["holdfast example 2 a header of a kind that is yet to come\n", "newer"],
  ["holdfast other 2 0\n", "damaged"],
  ["holdfast example 1\n", "damaged"],
])("%j is %s", async ([content, outcome]) => {
  expect((await decodeStateFile(FORMAT, Buffer.from(content))).outcome).toBe(outcome);
});

test("writes never overlap, and requests made during one share the next", async () => {
  const finishers = [];
  const clock = new ManualClock();
  const scheduler = new WriteScheduler(clock, () => new Promise((finish) => finishers.push(finish)));
  scheduler.within(500);
  scheduler.within(9000);
  clock.advance(500);
  await expect.poll(() => finishers.length).toBe(1);
  const [second, third] = [scheduler.now(), scheduler.now()];
  await new Promise(setImmediate);
  expect(finishers).toHaveLength(1);
  finishers[0]();
  await expect.poll(() => finishers.length).toBe(2);
  finishers[1]();
  await Promise.all([second, third, scheduler.stop()]);
  expect(finishers).toHaveLength(2);
});
