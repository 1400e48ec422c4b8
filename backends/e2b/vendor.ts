import {
  AuthenticationError,
  NotFoundError,
  RateLimitError,
  SandboxError,
  SandboxNotRunningError,
  SandboxUnreachableError,
} from "e2b";
import type { Vendor } from "../cloud/request.ts";
import { CREDENTIALS_FIX } from "./options.ts";

export const E2B: Vendor = {
  name: "E2B",
  credentialsFix: CREDENTIALS_FIX,
  statusOf(error) {
    if (error instanceof AuthenticationError) return 401;
    if (error instanceof NotFoundError || error instanceof SandboxNotRunningError) return 404;
    if (error instanceof RateLimitError) return 429;
    // The Connect protocol reads a proxy's 429 as "unavailable", and only the message tells it from an outage.
    if (error instanceof SandboxUnreachableError && /HTTP 429|rate limit/i.test(error.message)) return 429;
    return error instanceof SandboxError ? error.statusCode : undefined;
  },
};
