import { spawn } from "node:child_process";
import { once } from "node:events";
import { succeed } from "../support/run-program.ts";

/** A network namespace with only loopback, for the length of the test. `enter` goes before a command to run it there. */
export async function sealedNetwork(t) {
  // `cat` holds the namespace, and ends with its input even if this process is killed.
  const holder = spawn("unshare", ["--net", "sh", "-ec", "ip link set lo up; echo; exec cat"]);
  t.onTestFinished(() => void holder.stdin.end());
  const failed = once(holder, "exit").then(() => Promise.reject(new Error("no network namespace: run this as root")));
  await Promise.race([once(holder.stdout, "data"), failed]);
  const path = `/proc/${holder.pid}/ns/net`;
  const enter = ["nsenter", `--net=${path}`];
  const ip = (...lines) => succeed([...enter, "ip", "-batch", "-"], { input: `${lines.join("\n")}\n` });
  return { pid: holder.pid, path, enter, ip };
}
