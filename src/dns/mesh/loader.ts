import { AgentError, describeError } from "../../base/errors.ts";
import { countNameEntries, scanNameEntries } from "../../wire/nds.ts";
import type { Home } from "./names.ts";
import { MeshTable } from "./table.ts";

export type Origin = "live" | "saved";

export interface LoadedTable {
  readonly table: MeshTable;
  readonly origin: Origin;
}

/** About 200 hosts: a millisecond or two, after which waiting queries and xDS messages get their turn. */
const SLICE_BYTES = 16 * 1024;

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
    // The table keeps the body, and a slice would keep the whole of its message alive.
    const isSlice = body.buffer.byteLength > body.byteLength * 2;
    this.waiting = { table: new MeshTable(isSlice ? new Uint8Array(body) : body, this.home, countHosts(body)), origin };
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
    const entries = scanNameEntries(loading.table.body);
    const loadSlice = (start: number): void => {
      let offset = start;
      while (offset - start < SLICE_BYTES) {
        const { done, value: entry } = entries.next();
        if (done) return this.finish(loading);
        loading.table.add(entry);
        offset = entry.offset;
      }
      this.nextSlice = setImmediate(loadSlice, offset);
    };
    loadSlice(0);
  }

  private finish(loaded: LoadedTable): void {
    this.current = loaded;
    this.onLoaded(loaded);
    this.loadWaiting();
  }
}
