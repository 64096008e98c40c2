import { mkdir, rm } from "node:fs/promises";
import { connect } from "node:net";
import { dirname } from "node:path";
import { AgentError, describeError } from "./errors.ts";

/** Whether a process accepts connections on the socket. */
export function isSocketLive(path: string): Promise<boolean> {
  return new Promise((resolve) => {
    const socket = connect({ path });
    socket.once("error", () => resolve(false));
    socket.once("connect", () => {
      socket.destroy();
      resolve(true);
    });
  });
}

/** Makes the path ready to listen on. A killed agent's socket file is removed; a live agent's is not. */
export async function claimSocketPath(path: string): Promise<void> {
  if (await isSocketLive(path)) {
    throw new AgentError("SOCKET_IN_USE", `another process is serving ${path}`, {
      remedy: "Stop the other agent, or give each agent its own working directory.",
    });
  }
  try {
    await mkdir(dirname(path), { recursive: true, mode: 0o750 });
    await rm(path, { force: true });
  } catch (cause) {
    throw new AgentError("SOCKET_UNUSABLE", `cannot make the socket ${path}: ${describeError(cause)}`, {
      remedy: `Mount a writable volume at ${dirname(path)}, or start the agent in a directory that it can write.`,
      cause,
    });
  }
}
