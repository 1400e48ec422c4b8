import { AsyncLocalStorage } from "node:async_hooks";
import type { Approver } from "./approval.ts";

/** On whose behalf a call is made. */
export interface Actor {
  kind: "user" | "model";
  /** Names the session, for observers. */
  session?: string;
  /** By default, the environment's approver is asked. With null, nobody is. */
  approve?: Approver | null;
  /** What has been allowed for the session. The policy fills it. Without one, nothing is remembered. */
  memory?: Set<string>;
  /** Withdraws a question that is still open. */
  signal?: AbortSignal;
}

const scope = new AsyncLocalStorage<Actor | undefined>();

/** Makes every call in `work`, on any environment or Host, that actor's. */
export function actAs<Result>(actor: Actor, work: () => Result): Result {
  return scope.run(actor, work);
}

/** For the user's own code, such as an approver or a handler, when it is called in the course of a model's action. */
export function actAsUser<Result>(work: () => Result): Result {
  return scope.run(undefined, work);
}

/** Undefined outside `actAs`, where a call is the user's own. */
export function currentActor(): Actor | undefined {
  return scope.getStore();
}
