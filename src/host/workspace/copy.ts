import type { Change } from "../response.ts";

/** Sees the changes that are about to be applied, and refuses them all by throwing. */
export type Review = (planned: Change[]) => Promise<void>;

/** One Run's view of the workspace. Paths are relative to it, and no link may lead out of it. */
export interface WorkspaceCopy {
  /** Where the Guest finds it. */
  readonly path: string;
  /** Whether the Guest must be kept from writing there, since it is the folder itself. */
  readonly readOnly: boolean;
  /** Throws `EFBIG` past `maxBytes`. */
  read(path: string, maxBytes: number): Promise<Buffer>;
  /** Creates the folders above the file too. */
  write(path: string, data: Buffer): Promise<void>;
  /** The sorted paths of all the files below a folder. Throws `EFBIG` if they take more than `maxBytes`. */
  list(path: string, maxBytes: number): Promise<string[]>;
  /** Brings the changes back. `review` is called first, if there are any. */
  export(review: Review, signal: AbortSignal): Promise<Change[]>;
  /** Removes the copy. */
  release(): Promise<void>;
}
