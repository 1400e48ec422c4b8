export const DEFAULT_IMAGE = "python:3.13-slim";
export const IMAGE_HINT = `expected the name of an image, such as ${DEFAULT_IMAGE}`;
/** Where commands start, and synced files go, in a sandbox that has its own file system. */
export const WORK_FOLDER = "/workspace";
