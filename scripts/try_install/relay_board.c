// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only
// A GPIO chip that logs what a relay on each pin would see. Debian's kernels ship no simulator.
// It takes the worse of what real boards do: a pin that is let go becomes an input, and its pull starts out down.
#include <linux/gpio/driver.h>
#include <linux/module.h>
#include <linux/pinctrl/pinconf-generic.h>

#define PINS 28

static struct { bool output, high, pulled_up; } pins[PINS];

static int get(struct gpio_chip *chip, unsigned int n)
{
	return pins[n].output ? pins[n].high : pins[n].pulled_up;
}

static int report(unsigned int n)
{
	pr_info("relay_board: pin %u %s %s\n", n, pins[n].output ? "driven" : "pulled", get(NULL, n) ? "high" : "low");
	return 0;
}

static int drive(struct gpio_chip *chip, unsigned int n, int high)
{
	pins[n].output = true;
	pins[n].high = high;
	return report(n);
}

static void set(struct gpio_chip *chip, unsigned int n, int high)
{
	drive(chip, n, high);
}

static void let_go(struct gpio_chip *chip, unsigned int n)
{
	pins[n].output = false;
	report(n);
}

static int configure(struct gpio_chip *chip, unsigned int n, unsigned long config)
{
	enum pin_config_param what = pinconf_to_config_param(config);

	if (what != PIN_CONFIG_BIAS_PULL_UP && what != PIN_CONFIG_BIAS_PULL_DOWN)
		return -ENOTSUPP;
	pins[n].pulled_up = what == PIN_CONFIG_BIAS_PULL_UP;
	return report(n);
}

static struct gpio_chip decoy = { .label = "decoy", .base = -1, .ngpio = PINS, .owner = THIS_MODULE };
static struct gpio_chip header = {
	.label = "pinctrl-rp1", .base = -1, .ngpio = PINS, .owner = THIS_MODULE,
	.get = get, .set = set, .direction_output = drive, .free = let_go, .set_config = configure,
};

static int __init start(void)
{
	// The decoy comes first, so the header is not chip 0.
	return gpiochip_add_data(&decoy, NULL) ?: gpiochip_add_data(&header, NULL);
}

module_init(start);
MODULE_LICENSE("GPL");
