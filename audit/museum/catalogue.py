"""Every exhibit, by its name."""

import fla_exhibits
import liger_exhibits
import transformers_exhibits

EXHIBITS = {
    exhibit.name: exhibit
    for module in (liger_exhibits, fla_exhibits, transformers_exhibits)
    for exhibit in module.EXHIBITS
}
