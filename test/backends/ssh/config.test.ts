import { userInfo } from "node:os";
import { describe, expect, test, vi } from "vitest";
import { SshEnvironment, type SshOptions } from "../../../backends/ssh/index.ts";
import { sshOptionsSchema } from "../../../backends/ssh/options.ts";
import { resolveRoute } from "../../../backends/ssh/route.ts";
import { describeWith } from "../../support/lab.ts";
import { inHome, run, useEmptyHome, write } from "./fixtures.ts";

useEmptyHome();

const route = (host: string, options: Partial<SshOptions> = {}) =>
  resolveRoute(sshOptionsSchema.parse({ host, ...options }));

describeWith("ssh", "ssh_config, beside ssh itself", () => {
  test("every host resolves as ssh -G says", async () => {
    write("conf.d/b.conf", "Host inc*\n  Port 2\n  User from-b\n");
    write("conf.d/a.conf", "Host included\r\n\tPort=1\r\n");
    write("conf.d/.hidden.conf", "Port 99\n");
    const config = write(
      "config",
      `Include ${inHome("conf.d/*.conf")} ${inHome("absent/*")}
       Host scoped
         Include ${write("scoped", "User scoped-user\nHost other\n  Port 3\n")}
         Port 4
       host web? !web9  # a comment
         hostname %h.Example.test
         USER = "deploy"
         IdentityFile "/keys/with space"
         LocalCommand echo 'a " b' # c
       Match host *.example.test user deploy
         Port 5
         IdentityFile /keys/second
       Match originalhost run,ran !exec "test %n = ran"
         Port 6
       Host renamed
         HostName real.test
       Match final host real.test
         Port 7
       Match all
         IdentityFile /keys/last
         User anyone`,
    );
    const hosts = ["included", "inc2", "scoped", "other", "web1", "web", "web9", "me@web2", "run", "ran", "renamed"];
    for (const host of [...hosts, "ssh://me@web3:8"]) {
      const lines = run("ssh", "-G", "-F", config, host).split("\n");
      const said = (name: string) => lines.flatMap((line) => line.match(`^${name} (.*)`)?.[1] ?? []);
      const { label, credentials } = await route(host, { config });
      expect([host, label, credentials.keyFiles]).toEqual([
        host,
        `${said("user")}@${said("hostname")}:${said("port")}`,
        said("identityfile"),
      ]);
    }
  });
});

describe("ssh_config", () => {
  test("~/.ssh/config is read by default, with Include relative to its folder, and the options win", async () => {
    write(".ssh/config", "\uFEFFInclude more");
    write(".ssh/more", "Host box\nHostName real\nUser config\nPort 1\nProxyCommand nc %h %p");
    expect(await route("box")).toMatchObject({ label: "config@real:1", proxyCommand: "nc real 1" });
    expect(await route("a@box:2", { user: "b", port: 3, proxyJump: "none" })).toMatchObject({
      label: "b@real:3",
      proxyCommand: undefined,
    });
    expect((await route("box", { config: "none" })).label).toBe(`${userInfo().username}@box:22`);
  });

  test("tokens and variables are expanded in paths", async () => {
    vi.stubEnv("KEYS", "/100%h");
    const config = write("config", `HostName real\nIdentityFile ~/%r@%h:%p-%n-%%\nIdentityFile \${KEYS}/id`);
    const { credentials } = await route("me@box:2", { config });
    expect(credentials.keyFiles).toEqual([inHome("me@real:2-box-%"), "/100%h/id"]);
  });

  test("the password and the fingerprint are for the last host alone", async () => {
    const hostKeyFingerprint = `SHA256:${"a".repeat(43)}`;
    const { jump } = await route("box", { config: "none", proxyJump: "gate", password: "secret", hostKeyFingerprint });
    expect(jump?.host).toBe("gate");
    expect(JSON.stringify(jump)).not.toMatch(/secret|SHA256/);
  });

  test.for([
    ["Host box\n  Port ssh", "Port is ssh"],
    ['\nIdentityFile "open', "config:2: a quote is left open"],
    ["IdentityFile %z", "%z is not a token"],
    ["Include config", "include itself"],
    ["Host *\n  ProxyJump gate", "ProxyJump none"],
    ["User a;b\nProxyCommand echo %r", "into a shell command"],
  ] as const)("a mistake is named: %j", async ([text, phrase]) => {
    const config = write(".ssh/config", text);
    const expected = { code: "invalid_config", message: expect.stringContaining(phrase) };
    await expect(route("box", { config })).rejects.toMatchObject(expected);
  });

  test("a config that is named must exist", async () => {
    await expect(route("box", { config: "~/typo" })).rejects.toThrow("no ssh_config at ~/typo");
  });
});

describe("options", () => {
  test.for([
    ["me@::1", "me@[::1]:22"],
    ["me@[::1]:2", "me@[::1]:2"],
    [" me@corp.test@Box ", "me@corp.test@box:22"],
  ] as const)("the host may be written %j", async ([host, label]) => {
    expect((await route(host, { config: "none" })).label).toBe(label);
  });

  test.for(["", "ssh box", "-oProxyCommand=x", "box:0", "box:/path", "me@"])("the host %j is refused", (host) => {
    expect(() => new SshEnvironment({ host })).toThrow("host: expected a host such as");
  });

  test("a key pasted in place of its path is refused, and not repeated", () => {
    const key = "-----BEGIN OPENSSH PRIVATE KEY-----\nsecret";
    expect(() => new SshEnvironment({ host: "box", key })).toThrow(/^(?!.*secret).*not the key itself/s);
  });

  test("with no host, the backend is not configured", () => {
    const verdict = expect.objectContaining({ reason: "not_configured" });
    expect(() => new SshEnvironment({} as SshOptions)).toThrow(expect.objectContaining({ verdict }));
  });
});
