import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import fc from 'fast-check'
import { afterAll, expect, test } from 'vitest'
import { ConfigError } from '../../dist/base/errors.js'
import { loadConfig } from '../../dist/config/load.js'
import { stopAll, tempDir } from '../support/process.js'

afterAll(stopAll)
const file = join(tempDir(), 'f.yaml')
const UPSTREAM = 'upstream: http://127.0.0.1:3000\n'

function load(text, env = {}) {
  writeFileSync(file, text)
  return loadConfig({ file, overrides: [], env })
}

function errorOf(text, env) {
  try {
    load(text, env)
  } catch (error) {
    expect(error).toBeInstanceOf(ConfigError)
    return error.message.replaceAll(file, 'f.yaml')
  }
  throw new Error(`Accepted:\n${text}`)
}

const route = (line) => `${UPSTREAM}routes:\n  - match: POST /a/:id\n    ${line}\n`

const MISTAKES = [
  '',
  'listen: 8080\n',
  'upstream:\u00a0http://a\nlisten: 8080\n',
  'upstream: localhost:3000\n',
  'upstream: http://api:3000/v1\n',
  `${UPSTREAM}listen: localhost\n`,
  `${UPSTREAM}stroe: {}\n`,
  `${UPSTREAM}store: redis://localhost\n`,
  `${UPSTREAM}store:\n  url: redis+sentinel://a:26379\n`,
  `${UPSTREAM}store:\n  prefix: "a{b}"\n`,
  `${UPSTREAM}store:\n\turl: file:x\n`,
  `${UPSTREAM}admin:\n  token: \${NOT_SET}\n`,
  `${UPSTREAM}upstream: http://other\n`,
  `${UPSTREAM}routes:\n  match: POST /a\n`,
  `${UPSTREAM}routes:\n  - ttl: 1h\n`,
  `${UPSTREAM}routes:\n  - match: PSOT /a\n`,
  `${UPSTREAM}routes:\n  - match: POST /a/{id}\n`,
  `${UPSTREAM}routes:\n  - match: POST /a/*/b\n`,
  `${UPSTREAM}defaults:\n  caller: jwt.sub\n`,
  route('requirekey: true'),
  route('requireKey: yes'),
  route('ttl: 3600'),
  route('ttl: 0s'),
  route('ttl:'),
  route('maxRequestBody: ten'),
  route('release:\n      - 4xx\n      - 6xx'),
  route('key: Idempotency-Key'),
  route('key: headers.X-Id'),
  route('key: body.items[0].id'),
  route('key: request'),
  route('key: [request, body.id]'),
  route('key: "{body.a}{body.b}"'),
  route('caller: X-Api-Key'),
  route('caller: [billing, header.X-Api-Key]'),
  route('unknown: 530-520'),
  route('lock: {path.id}'),
  route('lock: ["account:{path.account}"]'),
  route('lock: ["account:{path.id"]'),
  route('onUnknown: ignore'),
]

test('each mistake is reported with its line, its value and the fix', async () => {
  const report = MISTAKES.map((text) => `${text.replace(UPSTREAM, '…\n')}=> ${errorOf(text)}\n`).join('\n')
  await expect(report).toMatchFileSnapshot('errors.golden.txt')
})

test('an error never shows a secret', () => {
  for (const line of [
    'store: { url: "redis://user:hunter2@host:port" }',
    'store: { url: "redis+sentinel://host/?sentinelPassword=hunter2" }',
    'store: { encryptionKeys: [hunter2] }',
    'admin: { token: "hunter2 x" }',
  ]) {
    expect(errorOf(`${UPSTREAM}${line}\n`)).not.toContain('hunter2')
  }
})

test('a file with a BOM, CRLF and loose spelling means the same as a clean one', () => {
  const clean = `${UPSTREAM}routes:\n  - match: POST /a/:id\n    key: header.X-Id\n    ttl: 90m\n    lock: ["a:{path.id}"]\n    release: [4xx]\n    maxRequestBody: 1MiB\n`
  const loose =
    '\ufeffupstream:  HTTP://127.0.0.1:3000/ \r\nadmin:\r\n  # token: x\r\nroutes:\r\n- match: post   /a/:id\r\n  key: Header.X-Id\r\n' +
    '  ttl: 1H 30m\r\n  lock: "a:{path.id}"\r\n  release: 4XX\r\n  maxRequestBody: 1 Mi\r\n'
  expect(load(loose)).toEqual(load(clean))
  expect(load(`# CR alone\n${clean}`.replaceAll('\n', '\r'))).toEqual(load(clean))
})

test('a variable stays one value, whatever it holds', () => {
  const text = `${UPSTREAM}admin:\n  token: \${T}\ndefaults:\n  requireKey: \${R:-true}\n  ttl: \${TTL:-1h}\n`
  const config = load(text, { T: '#{a:[b]}${R}', TTL: '' })
  expect(config.admin.token).toBe('#{a:[b]}${R}')
  expect(config.routes[0]).toMatchObject({ requireKey: true, ttl: 3_600_000 })
})

test('the commented example states the real defaults', () => {
  const { routes, ...example } = load(readFileSync('config/oncegate.yaml'))
  const { routes: bare, ...defaults } = load(UPSTREAM)
  expect(example).toEqual(defaults)
  expect(routes.at(-1)).toEqual(bare[0])
})

test('a damaged file loads or gets a config error, never a crash', () => {
  const example = readFileSync('config/oncegate.yaml', 'utf8')
  const damage = fc.tuple(fc.nat(example.length), fc.nat(12), fc.string({ maxLength: 4 }))
  const property = fc.property(damage, ([at, cut, inserted]) => {
    try {
      expect(load(example.slice(0, at) + inserted + example.slice(at + cut)).routes).not.toHaveLength(0)
    } catch (error) {
      expect(error).toBeInstanceOf(ConfigError)
      expect(error.message.startsWith(file)).toBe(true)
    }
  })
  fc.assert(property, { seed: 1, numRuns: 400 })
})
