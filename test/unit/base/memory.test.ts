import { expect, test, vi } from "vitest";
import { MemoryKeeper } from "../../../src/base/memory.ts";
import { ManualClock, testRuntime } from "../../support/runtime.ts";
import { until } from "../../support/until.ts";

const MIB = 2 ** 20;

function mibHeld() {
  const { heapTotal, external } = process.memoryUsage();
  return (heapTotal + external) / MIB;
}

/** Objects and buffers of 100 MiB or more, which have lived long enough to reach the old generation. */
const largeConfig = () => Array.from({ length: 500_000 }, (_, index) => [`cluster-${index}`, Buffer.alloc(100)]);

function startKeeper(t, release = () => undefined) {
  const clock = new ManualClock();
  const compress = vi.fn(async () => void release());
  const keeper = new MemoryKeeper(compress, clock, testRuntime().logging("default"));
  t.onTestFinished(() => keeper.stop());
  return { clock, compress, keeper };
}

test("once the agent is quiet, the memory that compressing lets go is given back", async (t) => {
  const before = mibHeld();
  const held = [largeConfig()];
  const { clock, keeper } = startKeeper(t, () => held.pop());
  expect(mibHeld()).toBeGreaterThan(before + 100);
  keeper.noteReady();
  clock.advance(1000);
  await until(() => expect(mibHeld()).toBeLessThan(before + 10));
});

test("a collection waits for a pause in the work, but not for ever", (t) => {
  const { clock, compress, keeper } = startKeeper(t);
  const workFor = (durationMs) => {
    for (let passedMs = 0; passedMs < durationMs; passedMs += 100) {
      keeper.noteWork();
      clock.advance(100);
    }
  };
  keeper.noteReady();
  workFor(3000);
  expect(compress).not.toHaveBeenCalled();
  workFor(60_000);
  expect(compress).toHaveBeenCalled();
});

test("work that leaves nothing behind causes no collection", (t) => {
  const usage = vi.spyOn(process, "memoryUsage").mockReturnValue({ heapTotal: 20 * MIB, external: 0 });
  t.onTestFinished(() => usage.mockRestore());
  const { clock, compress, keeper } = startKeeper(t);
  keeper.noteWork();
  clock.advance(3_600_000);
  expect(compress).not.toHaveBeenCalled();
});

test("work that is noted after the stop causes no collection", async (t) => {
  const { clock, compress, keeper } = startKeeper(t);
  await keeper.stop();
  keeper.noteReady();
  clock.advance(3_600_000);
  expect(compress).not.toHaveBeenCalled();
});

test("work that nobody reports is noticed by the collections that it causes", async (t) => {
  const { clock, compress } = startKeeper(t);
  clock.advance(3_600_000);
  const held = largeConfig();
  await until(() => {
    clock.advance(60_000);
    expect(compress, `with ${held.length} clusters held`).toHaveBeenCalled();
  });
});
