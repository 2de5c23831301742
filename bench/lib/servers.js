import { randomBytes } from 'node:crypto'
import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { stringify } from 'yaml'
import { BIN } from '../../test/support/gateway.js'
import { send } from '../../test/support/http.js'
import { freePort, launch, onStop, sleep, tempDir, until } from '../../test/support/process.js'
import { startRedis } from '../../test/support/redis.js'
import { nginxCommand } from '../peers/nginx.js'
import { cores } from './machine.js'
import { BENCH, INSTALL, program } from './programs.js'

export const LABELS = {
  oncegate: 'Oncegate',
  baseline: 'Another build',
  peer: 'Fastify proxy + node-idempotency',
  proxy: 'Fastify proxy alone',
  nginx: 'nginx + Lua',
  direct: 'No gateway',
}

const loopback = (port) => `http://127.0.0.1:${port}`
const script = (path, settings) => [process.execPath, join(BENCH, path), JSON.stringify(settings)]

async function serve(core, command, ...readyUrls) {
  const started = performance.now()
  const server = launch(program('taskset'), ['-c', String(core), ...command])
  const exited = () => server.child.exitCode !== null
  for (const url of readyUrls) await until(async () => exited() || (await send(url)).status === 200)
  if (exited()) throw new Error(`${command.slice(0, 2).join(' ')} exited:\n${server.stdout}${server.stderr}`)
  return Object.assign(server, { startupMs: performance.now() - started })
}

/** `unique` builds every answer anew, where speed does not matter. `delay` is in milliseconds. */
export async function startUpstream({ shape = 'payment', delay = 0, unique = false } = {}) {
  const port = await freePort()
  const url = loopback(port)
  await serve(cores.load, script('load/upstream.js', { port, shape, delay, unique }), `${url}/counts`)
  return { port, url, counts: async () => (await send(`${url}/counts`)).json() }
}

async function oncegate({ port, upstream, storeUrl, config = {}, nodeFlags = [], bin = BIN }) {
  const adminPort = await freePort()
  const configFile = join(tempDir(), 'oncegate.yaml')
  const addresses = { upstream: upstream.url, listen: `127.0.0.1:${port}`, admin: { listen: `127.0.0.1:${adminPort}` } }
  writeFileSync(configFile, stringify({ ...addresses, ...config, store: { url: storeUrl, ...config.store } }))
  const command = [process.execPath, ...nodeFlags, bin, '--config', configFile]
  const server = await serve(cores.gateway, command, `${loopback(adminPort)}/readyz`, `${loopback(port)}/counts`)
  // Node writes a profile only on a clean exit.
  onStop(() => Promise.race([server.stop('SIGTERM'), sleep(20_000, undefined, { ref: false })]))
  return Object.assign(server, { configFile })
}

const serveProxy = (port, command) => serve(cores.gateway, command, `${loopback(port)}/counts`)

const fastify = ({ port, upstream, storeUrl, wait }) =>
  serveProxy(port, script('peers/fastify.js', { port, upstream: upstream.url, redis: storeUrl, wait }))

const nginx = ({ port, upstream, redis }) =>
  serveProxy(port, nginxCommand({ port, upstreamPort: upstream.port, redisPort: redis.port })).catch((error) => {
    throw new Error(`${error.message}\n${INSTALL.nginx}`)
  })

const baseline = (settings) => oncegate({ ...settings, bin: settings.baseline, nodeFlags: [] })

const STARTERS = { oncegate, baseline, peer: fastify, proxy: fastify, nginx }

export const ENCRYPTED = { store: { encryptionKeys: [randomBytes(32).toString('base64')] } }

export const embeddedStore = () => `file:${tempDir()}`

/** Starts a contestant on the gateway's core, with a Redis of its own unless `storeUrl` names a store. */
export async function startContestant(name, upstream, { storeUrl, ...settings }) {
  const redis = storeUrl || name === 'proxy' ? undefined : await startRedis()
  const port = await freePort()
  storeUrl ??= redis?.url
  const server = await STARTERS[name]({ ...settings, port, upstream, redis, storeUrl })
  return Object.assign(server, { name, url: loopback(port), upstream, redis, storeUrl })
}

/** Stands in for a contestant where the load goes straight to the upstream. */
export const direct = (upstream) => ({ name: 'direct', url: upstream.url, upstream })
