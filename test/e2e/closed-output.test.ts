import { spawn } from "node:child_process";
import { once } from "node:events";
import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { HOLDFAST } from "../support/command.ts";
import { temporaryDirectory } from "../support/temporary.ts";

test.for(["--help", "version", "bootstrap", "completion bash", "istio-iptables --dry-run -u 1337"])(
  "holdfast %s ends quietly when its reader has left, as head does",
  async (command, t) => {
    const child = spawn(process.execPath, [HOLDFAST, ...command.split(" ")], { cwd: temporaryDirectory(t), env: {} });
    child.stdout.destroy();
    const [stderr, [code]] = await Promise.all([text(child.stderr), once(child, "exit")]);
    expect({ code, stderr }).toEqual({ code: 0, stderr: "" });
  },
);
