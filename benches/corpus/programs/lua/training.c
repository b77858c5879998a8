/* What a profile of Lua is taken on: a script that shares no code with the driver's. */
#include <stddef.h>

typedef struct lua_State lua_State;
typedef int Function(lua_State *);
Function luaopen_base, luaopen_table, luaopen_string, luaopen_math;
lua_State *luaL_newstate(void);
void luaL_requiref(lua_State *, const char *, Function *, int);
int luaL_loadstring(lua_State *, const char *);
int lua_pcallk(lua_State *, int, int, int, ptrdiff_t, void *);
void lua_close(lua_State *);

static const char script[] =
    "local function tree(d) if d == 0 then return {} end return {tree(d - 1), tree(d - 1)} end\n"
    "local function size(t) if t[1] then return 1 + size(t[1]) + size(t[2]) end return 1 end\n"
    "for _ = 1, 20 do assert(size(tree(10)) == 2047) end\n"
    "\n"
    "local composite, primes = {}, {}\n"
    "for n = 2, 100000 do\n"
    "  if not composite[n] then\n"
    "    primes[#primes + 1] = n\n"
    "    for m = n * n, 100000, n do composite[m] = true end\n"
    "  end\n"
    "end\n"
    "\n"
    "local inside = 0\n"
    "for row = 0, 79 do for column = 0, 79 do\n"
    "  local x, y, steps = 0.0, 0.0, 0\n"
    "  while steps < 30 and x * x + y * y <= 4 do\n"
    "    x, y, steps = x * x - y * y + column / 40 - 1.5, 2 * x * y + row / 40 - 1, steps + 1\n"
    "  end\n"
    "  inside = inside + math.floor(steps / 30)\n"
    "end end\n"
    "\n"
    "local Account = {}\n"
    "Account.__index = Account\n"
    "function Account:pay(sum)\n"
    "  if sum > self.balance then error('overdrawn') end\n"
    "  self.balance = self.balance - sum\n"
    "end\n"
    "local accounts, log = {}, {}\n"
    "for i, p in ipairs(primes) do\n"
    "  local name = 'user' .. (p ~ p >> 3) % 1500\n"
    "  accounts[name] = accounts[name] or setmetatable({name = name, balance = 350}, Account)\n"
    "  local paid = pcall(Account.pay, accounts[name], p & 63)\n"
    "  log[i] = ('%s=%d'):format(name, paid and p or 0)\n"
    "end\n"
    "table.sort(log)\n"
    "local total = 0\n"
    "for name, sum in table.concat(log, ';'):gmatch('(%w+)=(%d+)') do\n"
    "  total = total + tonumber(sum) + name:byte(-1) + #name:sub(5):rep(2)\n"
    "end\n"
    "for _, account in pairs(accounts) do total = math.max(total, account.balance) end\n"
    "assert(total > inside)\n";

int main(void) {
    lua_State *L = luaL_newstate();
    luaL_requiref(L, "_G", luaopen_base, 1);
    luaL_requiref(L, "table", luaopen_table, 1);
    luaL_requiref(L, "string", luaopen_string, 1);
    luaL_requiref(L, "math", luaopen_math, 1);
    int status = luaL_loadstring(L, script) || lua_pcallk(L, 0, 0, 0, 0, NULL);
    lua_close(L);
    return status;
}
