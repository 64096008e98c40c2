import type { Mesh } from "./rig/mesh.ts";
import type { Sidecar, SidecarOptions } from "./rig/sidecar.ts";

/** By label, with the unit after a comma. */
export type Figures = Record<string, number>;

/** One agent's go at one part. */
export interface Turn {
  readonly mesh: Mesh;
  /** A fixed size times `--scale`, as a whole number of at least 1. */
  readonly scaled: (size: number) => number;
  /** A new Pod's sidecar, not yet started. It is stopped and deleted after the turn. */
  readonly newSidecar: (options?: SidecarOptions) => Promise<Sidecar>;
  /** {@link newSidecar}, ready and settled. */
  readonly runningSidecar: (options?: SidecarOptions) => Promise<Sidecar>;
}

export interface Part {
  readonly name: string;
  readonly summary: string;
  /** A mesh of this size, whatever `--services` says. Without it the part runs at each size. */
  readonly services?: number;
  /** pilot-agent has nothing to compare. */
  readonly holdfastOnly?: boolean;
  /** Throws if the work was not really done, so that a failure never passes for speed. */
  readonly measure: (turn: Turn) => Promise<Figures>;
}
