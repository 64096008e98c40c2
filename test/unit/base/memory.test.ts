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

test("once it is quiet, what can be compressed is, and what was let go is collected", async (t) => {
  const { clock, compress } = startKeeper(t);
  registry.register({}, "garbage");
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
