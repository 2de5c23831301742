import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import { accessSync, constants, existsSync } from 'node:fs'
import { connect } from 'node:net'
import { dirname } from 'node:path'
import { connect as connectTls } from 'node:tls'
import { missingFolder, withStore } from '../app/stores.js'
import { BadValue } from '../base/errors.js'
import { serverNameOf } from '../base/tls.js'
import { formatDuration, formatSize } from '../base/units.js'
import { formatStore } from '../config/address.js'
import { type Config, loadConfig, type Sources } from '../config/load.js'
import { ID, probeName, RECORD_OR_GUARD } from '../records/names.js'
import { type Finding, NO_BYTES } from '../store/backend.js'
import type { Store } from '../store/store.js'
import { print, table } from './terminal.js'

const SAMPLE = 2000
const PATIENCE_MS = 5000
/** Used when the store holds nothing to measure: a 1 kB answer that does not compress. */
const ASSUMED_BYTES = 1300

export async function doctor(sources: Sources, rateText: string | undefined): Promise<number> {
  const rate = rateText === undefined ? undefined : Number(rateText.replace(/[,_]|\/s$/g, ''))
  if (rate !== undefined && !(rate > 0 && Number.isFinite(rate)))
    throw new BadValue('--rate takes new keys a second, such as 2000.')
  const config = loadConfig(sources)
  const origins = [...new Set(config.routes.map(({ upstream }) => upstream))]
  const sections: [string, Finding[]][] = [
    ['upstream', await Promise.all(origins.map(checkUpstream))],
    ['jwt', config.jwt ? [await checkJwks(config.jwt.jwks)] : []],
    ['store', await checkStore(config, rate).catch((error: Error) => [failure(formatStore(config.store.url), error)])],
  ]
  await print(table(sections.flatMap(([name, findings]) => findings.map(({ level, text }) => [level, name, text]))))
  return sections.some(([, findings]) => findings.some(({ level }) => level === 'fail')) ? 1 : 0
}

function failure(subject: string, error: NodeJS.ErrnoException): Finding {
  return { level: 'fail', text: `${subject}: ${error.message || error.code}` }
}

/** Only connects: a request might do something. */
async function checkUpstream(origin: string): Promise<Finding> {
  const { protocol, hostname, port } = new URL(origin)
  const host = hostname.replace(/^\[|\]$/g, '')
  const isTls = protocol === 'https:'
  const socket = isTls
    ? connectTls({ host, port: Number(port || 443), servername: serverNameOf(host) })
    : connect({ host, port: Number(port || 80) })
  try {
    await once(socket, isTls ? 'secureConnect' : 'connect', { signal: AbortSignal.timeout(PATIENCE_MS) })
    return { level: 'ok', text: `${origin} is reachable${isTls ? ', and its certificate is valid' : ''}` }
  } catch (error) {
    return failure(`${origin} is unreachable`, error as Error)
  } finally {
    socket.destroy()
  }
}

async function checkJwks(url: URL): Promise<Finding> {
  const { createRemoteJWKSet } = await import('jose')
  const keys = createRemoteJWKSet(url, { timeoutDuration: PATIENCE_MS })
  const name = url.origin + url.pathname
  return keys.reload().then(
    () => ({ level: 'ok', text: `${name} has ${keys.jwks()?.keys.length} signing key(s)` }),
    (error: Error) => failure(name, error),
  )
}

async function checkStore(config: Config, rate: number | undefined): Promise<Finding[]> {
  const missing = missingFolder(config.store)
  if (missing) return [checkFolder(missing), ...estimate(config, rate, ASSUMED_BYTES, Number.POSITIVE_INFINITY)]
  return withStore(config.store, async (store, trouble) => {
    if (trouble) throw new Error(trouble)
    const { findings, capacity = Number.POSITIVE_INFINITY } = await store.backend.inspect()
    findings.push(await checkWrite(store).catch((error: Error) => failure('a test write failed', error)))
    const { count, bytes } = await sample(store)
    const perKey = count > 0 ? Math.round(bytes / count) : ASSUMED_BYTES
    const basis = count > 0 ? `measured on ${count} stored keys` : 'assumed, since the store has no keys yet'
    findings.push({ level: 'ok', text: `${perKey} bytes a key, ${basis}` })
    return [...findings, ...estimate(config, rate, perKey, capacity)]
  })
}

/** For an embedded store that does not exist yet. */
function checkFolder(folder: string): Finding {
  let parent = folder
  while (!existsSync(parent)) parent = dirname(parent)
  // With the slash, a file in the way fails too.
  accessSync(`${parent}/`, constants.W_OK)
  return { level: 'warn', text: `there is no store in ${folder}. A gateway would create a new, empty one` }
}

function estimate(config: Config, rate: number | undefined, perKey: number, capacity: number): Finding[] {
  if (rate === undefined) return []
  const ttl = Math.max(...config.routes.map((route) => route.ttl))
  const needed = rate * (ttl / 1000) * perKey
  const text = `${rate} keys a second kept for ${formatDuration(ttl)} need about ${formatSize(needed)}`
  const excess = needed > capacity ? `, and the store has room for ${formatSize(capacity)}` : ''
  return [{ level: excess ? 'warn' : 'ok', text: text + excess }]
}

async function checkWrite(store: Store): Promise<Finding> {
  const name = probeName(randomBytes(8).toString('hex'))
  const start = performance.now()
  await store.claim([name], Buffer.from(name), 10_000)
  const ms = performance.now() - start
  await store.settle([name], Buffer.from(name), NO_BYTES, 0)
  return { level: ms < store.timeout / 4 ? 'ok' : 'warn', text: `a durable write took ${ms.toFixed(1)} ms` }
}

/** IDs are hashes, so the first ones found are a fair sample. Guards add to the size and not to the count. */
async function sample(store: Store): Promise<{ count: number; bytes: number }> {
  let [count, bytes] = [0, 0]
  for await (const names of store.backend.names()) {
    const entries = names.filter((name) => RECORD_OR_GUARD.test(name))
    const values = await Promise.all(entries.filter((name) => ID.test(name)).map((name) => store.read(name)))
    count += values.filter((value) => value && !store.backend.holderIn(value)).length
    bytes += await store.backend.sizeOf(entries)
    if (count >= SAMPLE) break
  }
  return { count, bytes }
}
