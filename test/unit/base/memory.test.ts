import { expect, test, vi } from "vitest";
import { MemoryKeeper } from "../../../src/base/memory.ts";
import { ManualClock, testRuntime } from "../../support/runtime.ts";

const collected = vi.fn();
const registry = new FinalizationRegistry(collected);

function startKeeper(t) {
  const clock = new ManualClock();
  const compress = vi.fn(() => Promise.resolve());
  const keeper = new MemoryKeeper(compress, clock, testRuntime().logging("default"));
  t.onTestFinished(() => keeper.stop());
  return { clock, compress, keeper };
}

test("once it is ready and quiet, what can be compressed is, and what was let go is collected", async (t) => {
  const { clock, compress, keeper } = startKeeper(t);
  registry.register({}, "garbage");
  keeper.noteReady();
  expect(compress).not.toHaveBeenCalled();
  clock.advance(1000);
  expect(compress).toHaveBeenCalledOnce();
  await expect.poll(() => collected, { timeout: 20_000 }).toHaveBeenCalledWith("garbage");
});

test("the dead buffers of a push are freed without waiting for quiet", async (t) => {
  const { clock, compress, keeper } = startKeeper(t);
  const bytes = 20_000_000;
  const before = process.memoryUsage().arrayBuffers;
  keeper.notePassing(Buffer.alloc(bytes).length);
  expect(process.memoryUsage().arrayBuffers).toBeGreaterThan(before + bytes / 2);
  clock.advance(100);
  await expect.poll(() => process.memoryUsage().arrayBuffers).toBeLessThan(before + bytes / 2);
  expect(compress).not.toHaveBeenCalled();
});

test.for([
  ["a small gain waits for the end of a rest, even with nothing more to do", 3, 0],
  ["a large gain does not wait", 60, 1],
])("%s", ([, gainMiB, earlyCalls], t) => {
  const usage = vi.spyOn(process, "memoryUsage").mockReturnValue({ heapTotal: 20 * 2 ** 20, external: 0 });
  t.onTestFinished(() => usage.mockRestore());
  const { clock, compress } = startKeeper(t);
  usage.mockReturnValue({ heapTotal: 20 * 2 ** 20, external: gainMiB * 2 ** 20 });
  clock.advance(29_000);
  expect(compress).toHaveBeenCalledTimes(earlyCalls);
  clock.advance(2000);
  expect(compress).toHaveBeenCalledOnce();
});
