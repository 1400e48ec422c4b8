import { readFileSync, rmSync } from "node:fs";
import { expect, test, vi } from "vitest";
import { describeWith } from "../../support/lab.ts";
import {
  expectLogin,
  expectRefusal,
  inHome,
  makeKey,
  run,
  startAgent,
  startSshd,
  useEmptyHome,
  write,
} from "./fixtures.ts";

const FAILED = "authentication_failed";
useEmptyHome();

describeWith("ssh", "logging in", () => {
  test("the default keys are tried in turn, past an agent that has gone", async () => {
    makeKey(".ssh/id_ed25519");
    makeKey(".ssh/id_ecdsa", { type: "ecdsa", passphrase: "locked" });
    const { address: host } = await startSshd({ keys: [makeKey(".ssh/id_rsa", { type: "rsa", format: "PEM" })] });
    vi.stubEnv("SSH_AUTH_SOCK", inHome("gone"));
    await expectLogin({ host });
  });

  test("a key that was saved with Windows line ends and blank lines works", async () => {
    const key = makeKey("key");
    const { address: host } = await startSshd({ keys: [key] });
    write("my key", `\uFEFF\n${readFileSync(key, "utf8")}\n`.replaceAll("\n", "\r\n"));
    await expectLogin({ host, key: "~/my key" });
  });

  test.for(["RFC4716", "PEM"])("an encrypted key (%s) needs its passphrase, which no error repeats", async (format) => {
    const key = makeKey("key", { type: "ecdsa", passphrase: "pässword one", format });
    const { address: host } = await startSshd({ keys: [key] });
    await expectRefusal({ host, key }, FAILED, `${key} is encrypted`, "ssh-add");
    const { message } = await expectRefusal({ host, key, passphrase: "mistyped" }, FAILED, "not unlocked");
    expect(message).not.toContain("mistyped");
    await expectLogin({ host, key, passphrase: "pässword one" });
  });

  test("a refusal says what became of each key", async () => {
    const { address: host } = await startSshd();
    await expectRefusal({ host }, FAILED, host, "no key");
    const key = makeKey("wrong");
    const config = write("config", "IdentityFile ~/missing\nIdentityFile ~/wrong.pub\nIdentityFile ~/.ssh");
    const phrases = [`${key} was refused`, "missing was not found", "it is a public key", "Could not read"];
    await expectRefusal({ host, key, config }, FAILED, ...phrases);
  });

  test("the agent's keys are used, past a certificate, unless ssh_config says otherwise", async () => {
    const [other, key] = [makeKey("other"), makeKey("key", { type: "rsa" })];
    run("ssh-keygen", "-s", key, "-I", "test", `${other}.pub`);
    const { address: host } = await startSshd({ keys: [key] });
    await startAgent(other, key);
    await expectLogin({ host });
    await expectRefusal({ host, config: write("config", "IdentitiesOnly yes") }, FAILED);
    await expectRefusal({ host, config: write("config", "IdentityAgent none") }, FAILED);
    vi.stubEnv("SSH_AUTH_SOCK", undefined);
    await expectLogin({ host, config: write("config", "IdentityAgent ~/agent") });
  });

  test("a named key comes first from a crowded agent, by its public half or its encrypted file", async () => {
    const key = makeKey("key");
    const { address: host } = await startSshd({ keys: [key], settings: ["MaxAuthTries 2"] });
    await startAgent(makeKey("a"), makeKey("b"), makeKey("c"), key);
    await expectRefusal({ host }, FAILED, "no more tries");
    await expectLogin({ host, config: write("config", "IdentitiesOnly yes\nIdentityFile %d/key.pub") });
    run("ssh-keygen", "-p", "-a", "1", "-N", "locked now", "-f", key);
    rmSync(`${key}.pub`);
    await expectLogin({ host, key });
  });
});
