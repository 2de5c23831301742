import { mkdirSync, readdirSync, realpathSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import { stringify } from 'yaml'
import { oncegate, startGateway } from '../support/gateway.js'
import { startUpstream } from '../support/http.js'
import { stopAll, tempDir } from '../support/process.js'

const ID = '0'.repeat(24)
let upstream
beforeAll(async () => {
  upstream = await startUpstream()
})
afterAll(stopAll)

describe('the gateway', () => {
  /** Runs a gateway in `dir` until it is ready, and gives the folders in which it says it created a store. */
  async function created(dir, url) {
    const gateway = await startGateway({ upstream: upstream.url, store: { url } }, { dir })
    await gateway.stop('SIGTERM')
    return gateway.logs().flatMap(({ msg, folder }) => (msg === 'store created' ? [folder] : []))
  }

  test('logs the full path of a store that it creates, and not of one that it finds', async () => {
    const [dir, elsewhere] = [realpathSync(tempDir()), realpathSync(tempDir())]
    expect(await created(dir)).toEqual([join(dir, '.oncegate')])
    expect(await created(dir)).toEqual([])
    expect(await created(elsewhere)).toEqual([join(elsewhere, '.oncegate')])
  })

  test('logs a store that it creates in an empty folder, such as a new volume', async () => {
    const dir = realpathSync(tempDir())
    mkdirSync(join(dir, 'data'))
    expect(await created(dir, 'file:data')).toEqual([join(dir, 'data')])
  })
})

describe.each([
  ['is missing', false],
  ['is empty', true],
])('where the folder of the store %s', (_state, exists) => {
  async function run(words) {
    const cwd = tempDir()
    writeFileSync(join(cwd, 'oncegate.yaml'), stringify({ upstream: upstream.url, store: { url: 'file:var/data' } }))
    if (exists) mkdirSync(join(cwd, 'var/data'), { recursive: true })
    const before = readdirSync(cwd, { recursive: true })
    const { code, stdout, stderr } = await oncegate([...words.split(' '), '--config', 'oncegate.yaml'], { cwd })
    expect(readdirSync(cwd, { recursive: true })).toEqual(before)
    expect(stderr).not.toMatch(/\n\s+at /)
    return { code, report: stdout + stderr, folder: join(cwd, 'var/data') }
  }

  // An empty list would read as "no unknown keys".
  test.each([
    'keys list --unknown',
    `keys show ${ID}`,
    `keys release ${ID} --force`,
    `keys complete ${ID} --status 200`,
  ])('%s creates nothing, and fails with the path it tried', async (words) => {
    const { code, report, folder } = await run(words)
    expect(code).toBeGreaterThan(0)
    expect(report).toContain(folder)
  })

  test('doctor creates nothing, and warns', async () => {
    const { code, report, folder } = await run('doctor')
    expect(code).toBe(0)
    expect(report.split('\n').find((line) => line.includes(folder))).toMatch(/^warn/)
  })

  test.each(['check', 'explain POST /pay'])('%s creates nothing', async (words) => {
    expect((await run(words)).code).toBe(0)
  })
})
