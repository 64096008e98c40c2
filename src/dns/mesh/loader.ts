import { AgentError, describeError } from "../../base/errors.ts";
import { countNameEntries, readNameEntries } from "../../wire/nds.ts";
import type { Home } from "./names.ts";
import { MeshTable } from "./table.ts";

export type Origin = "live" | "saved";

export interface LoadedTable {
  readonly table: MeshTable;
  readonly origin: Origin;
  /** Kept for `/debug/ndsz`, which shows more than lookups need. */
  readonly body: Uint8Array;
}

/** A few milliseconds of work, after which waiting queries get their turn. */
const ADDRESSES_PER_SLICE = 500;

function countHosts(body: Uint8Array): number {
  try {
    return countNameEntries(body);
  } catch (cause) {
    throw new AgentError("BAD_NAME_TABLE", `the name table cannot be decoded: ${describeError(cause)}`, { cause });
  }
}

/** Builds each new table in slices, while the one before it goes on answering. */
export class TableLoader {
  current: LoadedTable | undefined;
  private readonly home: Home;
  private readonly onLoaded: (loaded: LoadedTable) => void;
  private waiting: LoadedTable | undefined;
  private nextSlice: NodeJS.Immediate | undefined;

  constructor(home: Home, onLoaded: (loaded: LoadedTable) => void) {
    this.home = home;
    this.onLoaded = onLoaded;
  }

  /** Throws at once if the body is malformed, and then nothing changes. */
  load(body: Uint8Array, origin: Origin): void {
    const table = new MeshTable(this.home, countHosts(body));
    // A slice would keep the whole of its message alive.
    const isSlice = body.buffer.byteLength > body.byteLength * 2;
    this.waiting = { table, origin, body: isSlice ? Buffer.from(new Uint8Array(body).buffer) : body };
    // A load under way is left to finish: if each push restarted it, a busy mesh might never get a table.
    if (!this.nextSlice) this.loadWaiting();
  }

  stop(): void {
    clearImmediate(this.nextSlice);
  }

  private loadWaiting(): void {
    const loading = this.waiting;
    this.waiting = this.nextSlice = undefined;
    if (!loading) return;
    const entries = readNameEntries(loading.body);
    const loadSlice = (): void => {
      for (let addresses = 0; addresses < ADDRESSES_PER_SLICE;) {
        const { done, value: entry } = entries.next();
        if (done) return this.finish(loading);
        loading.table.add(entry);
        addresses += Math.max(1, entry.ips.length);
      }
      this.nextSlice = setImmediate(loadSlice);
    };
    loadSlice();
  }

  private finish(loaded: LoadedTable): void {
    this.current = loaded;
    this.onLoaded(loaded);
    this.loadWaiting();
  }
}
