// Prints a kernel's decision tree as a function of a call.

#include "export/draft.h"
#include "export/parts.h"

static void print_question(Text *out, const Question *question)
{
    const char *cast = question->factors & (question->factors - 1) ? "(double)" : "", *times = "";
    for (int i = 0; i < MAX_DIMENSIONS; i++) {
        if (question->factors >> i & 1) {
            text_printf(out, "%s%sn[%d]", times, cast, i);
            times = " * ";
        }
    }
    if (question->divisor)
        text_printf(out, " %% %d == 0", question->divisor);
    else
        text_printf(out, " <= %.0f%s", question->most, *cast ? ".0" : "");
}

static void print_decision(Text *out, const Decision *node, int indent)
{
    for (; node->yes; node = node->no) {
        bool nests = node->yes->yes;
        text_printf(out, "%*sif (", indent, "");
        print_question(out, &node->question);
        text_printf(out, ")%s\n", nests ? " {" : "");
        print_decision(out, node->yes, indent + 4);
        if (nests)
            text_printf(out, "%*s}\n", indent, "");
    }
    text_printf(out, "%*sreturn 0x", indent, "");
    for (int i = node->route.count - 1; i >= 0; i--)
        text_printf(out, "%02x", node->route.steps[i] + 1);
    text_printf(out, "%s;\n", node->route.count ? "" : "0");
}

static void print_dimensions(Text *out, const ExportKernel *kernel)
{
    const Kernel *declared = kernel->spec->kernel;
    Vars dimensions = point_dimensions(out->job, kernel->choices.items[0].point);
    text_printf(out, "    const int64_t n[] = {\n");
    for (int i = 0; i < declared->sizes.count; i++)
        text_printf(out, "        call->sizes[%d],\n", i);
    for (int i = 0, next = declared->sizes.count; next < dimensions.count; i++) {
        const Var *scalar = declared->parameters.items[i].scalar;
        if (scalar != dimensions.items[next])
            continue;
        const ScalarInfo *type = &scalars[scalar->type.scalar];
        text_printf(out, "        (int64_t)*(const %sint%d_t *)call->arguments[%d],\n",
                    type->class == CLASS_UNSIGNED ? "u" : "", 8 * type->bytes, i);
        next++;
    }
    text_printf(out, "    };\n");
}

void export_print_tree(Text *out, const ExportKernel *kernel, int number)
{
    const Decision *tree = kernel->tree ?: &(Decision){.yes = NULL};
    text_printf(out, "\nstatic uint64_t sx_choose_%d(const Call *call)\n{\n", number);
    if (tree->yes)
        print_dimensions(out, kernel);
    else
        text_printf(out, "    (void)call;\n");
    print_decision(out, tree, 4);
    text_printf(out, "}\n");
}
