#include "daemon/live/browser.h"

#include "daemon/live/keys.h"

void browser_deinit(struct browser *browser)
{
	page_deinit(&browser->page);
	profile_destroy(browser->profile);
	recent_clear(&browser->recent);
	for (size_t i = 0; i <= browser->depth; i++)
		row_id_deinit(&browser->positions[i].chosen);
	for (size_t i = 0; i < browser->depth; i++)
		row_id_deinit(&browser->path[i]);
}

/* The table under the cursor, or NULL if no table has a row. */
static const struct table *table_current(struct browser *browser)
{
	size_t number = browser_position(browser)->table;

	return number < browser->page.table_count && browser->page.tables[number].count ?
		       &browser->page.tables[number] :
		       NULL;
}

/* Goes round to the next table that has rows. */
static void table_switch(struct browser *browser, bool goes_back)
{
	struct position *position = browser_position(browser);
	size_t count = browser->page.table_count;

	for (size_t i = 0; i < count; i++) {
		position->table = (position->table + (goes_back ? count - 1 : 1)) % count;
		if (table_current(browser))
			return;
	}
}

static void page_rebuild(struct browser *browser)
{
	struct position *position = browser_position(browser);
	struct page *page = &browser->page;
	size_t found;

	page_deinit(page);
	page_init(page, browser->profile,
		  &(struct page_settings){ .filter = &browser->filter,
					   .view = browser->view,
					   .path = browser->path,
					   .depth = browser->depth,
					   .search = position->search });
	for (size_t i = 0; i < page->table_count; i++)
		position->rows[i] = MIN(position->rows[i], MAX(page->tables[i].count, 1) - 1);
	if (!table_current(browser))
		table_switch(browser, false);
	found = table_current(browser) ? table_find(table_current(browser), &position->chosen) :
					 SIZE_MAX;
	if (found != SIZE_MAX)
		position->rows[position->table] = found;
}

void browser_update(struct browser *browser)
{
	if (browser->is_paused)
		return;
	page_deinit(&browser->page);
	profile_destroy(browser->profile);
	browser->profile = recent_merge(&browser->recent);
	page_rebuild(browser);
}

void browser_resize(struct browser *browser, struct terminal terminal)
{
	browser->view.terminal = terminal;
	page_rebuild(browser);
}

/* On the first row, the cursor stays there, so that a table does not scroll away by itself. */
static void choice_note(struct browser *browser)
{
	struct position *position = browser_position(browser);

	row_id_deinit(&position->chosen);
	if (table_current(browser) && position->rows[position->table])
		position->chosen =
			row_id_make(table_current(browser), position->rows[position->table]);
}

/* Past either end of a table, the cursor goes on in the next. */
static void cursor_step(struct browser *browser, bool goes_up)
{
	struct position *position = browser_position(browser);
	size_t table = position->table, *row = &position->rows[table];

	if (goes_up ? *row > 0 : *row + 1 < table_current(browser)->count) {
		*row = goes_up ? *row - 1 : *row + 1;
		return;
	}
	table_switch(browser, goes_up);
	if (goes_up ? position->table >= table : position->table <= table)
		position->table = table;
	else
		position->rows[position->table] = goes_up ? table_current(browser)->count - 1 : 0;
}

static void cursor_move(struct browser *browser, int key)
{
	struct position *position = browser_position(browser);
	size_t *row = &position->rows[position->table], last = table_current(browser)->count - 1;

	if (key == KEY_UP || key == KEY_DOWN)
		cursor_step(browser, key == KEY_UP);
	else if (key == KEY_TAB || key == KEY_BACK_TAB)
		table_switch(browser, key == KEY_BACK_TAB);
	else if (key == KEY_PAGE_UP)
		*row -= MIN(*row, browser->page_step);
	else if (key == KEY_PAGE_DOWN)
		*row = MIN(*row + browser->page_step, last);
	else if (key == KEY_HOME || key == KEY_END)
		*row = key == KEY_HOME ? 0 : last;
	else
		return;
	choice_note(browser);
}

static void cursor_reset(struct browser *browser)
{
	struct position *position = browser_position(browser);

	memset(position->rows, 0, sizeof(position->rows));
	row_id_deinit(&position->chosen);
	page_rebuild(browser);
}

static void row_enter(struct browser *browser)
{
	struct position *position = browser_position(browser);
	struct row_id id = row_id_make(table_current(browser), position->rows[position->table]);
	/* A walk up or down the stack goes on in the same direction. */
	size_t table = browser->page.function ? position->table : 0;

	/* Labels come first, and are few, so at the limit one function replaces another. */
	if (browser->depth == MAX_BROWSER_DEPTH) {
		row_id_deinit(&position->chosen);
		row_id_deinit(&browser->path[--browser->depth]);
	}
	browser->path[browser->depth++] = id;
	*browser_position(browser) = (struct position){ .table = table };
	page_rebuild(browser);
}

static void back_go(struct browser *browser)
{
	struct position *position = browser_position(browser);

	if (*position->search) {
		*position->search = 0;
	} else if (browser->depth) {
		row_id_deinit(&position->chosen);
		row_id_deinit(&browser->path[--browser->depth]);
	}
	page_rebuild(browser);
}

static void search_edit(struct browser *browser, int key)
{
	char *search = browser_position(browser)->search;
	size_t size = strlen(search);

	if (key == KEY_ESCAPE) {
		size = 0;
	} else if (key == KEY_BACKSPACE) {
		while (size && (search[--size] & 0xc0) == 0x80)
			continue;
	} else if (key >= ' ' && key <= UINT8_MAX && size < MAX_SEARCH) {
		search[size++] = (char)key;
	}
	search[size] = 0;
	if (key == KEY_ENTER || key == KEY_ESCAPE)
		browser->mode = BROWSER_TABLES;
	if (key != KEY_ENTER)
		cursor_reset(browser);
}

static bool page_has_samples(const struct browser *browser)
{
	const struct page *page = &browser->page;
	bool is_of_function = browser->depth && !browser->path[browser->depth - 1].key;

	return is_of_function ? page->function != NULL : page->sheet.whole != 0;
}

/* Goes through the languages that have samples here, interpreted ones first, and back to all. */
static void language_switch(struct browser *browser)
{
	unsigned int *languages = &browser->filter.languages;

	do {
		*languages = 1U << (*languages ? __builtin_ctz(*languages) : FRAME_KIND_GAP) >> 1;
		cursor_reset(browser);
	} while (*languages && !page_has_samples(browser));
}

static int alias_resolve(int key)
{
	switch (key) {
	case 'k':
		return KEY_UP;
	case 'j':
		return KEY_DOWN;
	case KEY_RIGHT:
		return KEY_ENTER;
	case KEY_LEFT:
	case KEY_BACKSPACE:
		return KEY_ESCAPE;
	case ' ':
		return 'p';
	case 'h':
		return '?';
	default:
		return key;
	}
}

static enum browser_request command_run(struct browser *browser, int key)
{
	switch (key) {
	case 'q':
		return REQUEST_QUIT;
	case 'w':
		return REQUEST_SAVE;
	case '?':
		browser->mode = BROWSER_HELP;
		break;
	case '/':
		browser->mode = BROWSER_SEARCH;
		*browser_position(browser)->search = 0;
		page_rebuild(browser);
		break;
	case 's':
		browser->view.sorts_by_total = !browser->view.sorts_by_total;
		page_rebuild(browser);
		break;
	case 'l':
		language_switch(browser);
		break;
	case 'p':
		browser->is_paused = !browser->is_paused;
		browser_update(browser);
		break;
	case 'z':
		/* After the last window, nothing would take the place of these. */
		if (browser->has_ended)
			break;
		recent_clear(&browser->recent);
		browser->is_paused = false;
		browser_update(browser);
		break;
	case KEY_ESCAPE:
		back_go(browser);
		break;
	case KEY_ENTER:
		if (table_current(browser))
			row_enter(browser);
		break;
	default:
		if (table_current(browser))
			cursor_move(browser, key);
	}
	return REQUEST_NOTHING;
}

enum browser_request browser_press(struct browser *browser, int key)
{
	if (browser->mode == BROWSER_HELP)
		browser->mode = BROWSER_TABLES;
	else if (browser->mode == BROWSER_SEARCH && key <= UINT8_MAX && key != KEY_TAB)
		search_edit(browser, key);
	else
		return command_run(browser, alias_resolve(key));
	return REQUEST_NOTHING;
}
